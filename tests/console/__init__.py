"""The console, over plain HTTP and in a browser."""
