"""Collections that STAC describes. Only JSON is read: no schema is ever fetched."""
