"""Turns other tools' scene graphs and region features into GQA's layout."""
