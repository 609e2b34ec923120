"""The programs that the manual uses."""
