"""One file for each framework. Only its adapter imports a framework."""
