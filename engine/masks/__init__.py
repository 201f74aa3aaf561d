"""Shape masks (Marszałek and Schmid, 2007): where the prints are in a photograph."""
