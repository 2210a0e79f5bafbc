"""Converts other libraries' arrays to views that the extension can read, and converts results back."""
