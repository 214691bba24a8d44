"""Pictures, drawn with matplotlib. Nothing imports this package until a picture is asked for."""
