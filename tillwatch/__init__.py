"""The program: command line, JSON routes, settings and wiring."""
