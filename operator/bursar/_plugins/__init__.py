"""The built-in plugins, one a file. A class that is added here can be named in a policy at once."""
