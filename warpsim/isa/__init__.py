"""Number formats, matrix instructions with their fragments, and their exact arithmetic."""
