"""A package, because a gateway SDK installs one of the same name that would otherwise be found first."""
