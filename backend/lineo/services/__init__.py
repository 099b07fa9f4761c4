"""Web services: any graph as a layer of map tiles."""
