"""One visit to each route, console page and command."""
