"""Process graphs: parsing, checking and simplifying them. Nothing here touches data."""
