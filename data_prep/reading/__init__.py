"""From bytes to a table of cells. These modules know file formats, and nothing of tasks."""
