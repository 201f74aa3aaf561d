"""What a reference's picture shows."""

IMPRESSION = "impression"
#: Of the sole itself. No accuracy has been measured for these.
PHOTOGRAPH = "photograph"
#: A print from a scene. It may be any part of a sole, and so is never trimmed.
SCENE = "scene"
KINDS = (IMPRESSION, PHOTOGRAPH, SCENE)
