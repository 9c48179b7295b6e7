"""Ratings in: tables, title files, personal exports, downloads and generated data."""
