"""A contact sheet of a model's worst answers."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tilt_keras.evaluation.scoring import Answer

CELL, CAPTION, COLUMNS, GAP = 220, 38, 6, 6
TRUE_COLOUR, ANSWER_COLOUR = "#00e0ff", "#ff8c00"
NAME_LENGTH = 32


def draw_sheet(answers: Sequence[Answer]) -> Image.Image:
    """Each picture with two needles: the true way up, and the model's."""
    rows = -(-len(answers) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * (CELL + GAP) + GAP, rows * (CELL + CAPTION) + CAPTION), "#202020")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    draw.text((GAP, 10), "True way up", TRUE_COLOUR, font)
    draw.text((GAP + 100, 10), "The model's answer", ANSWER_COLOUR, font)
    for index, answer in enumerate(answers):
        left, top = GAP + index % COLUMNS * (CELL + GAP), CAPTION + index // COLUMNS * (CELL + CAPTION)
        sheet.paste(ImageOps.pad(answer.case.picture(), (CELL, CELL), color="#202020"), (left, top))
        centre = np.array([left, top]) + CELL / 2
        for tilt_deg, colour in ((answer.case.tilt_deg, TRUE_COLOUR), (answer.tilt_deg, ANSWER_COLOUR)):
            tip = centre - 0.42 * CELL * np.array([np.sin(np.radians(tilt_deg)), np.cos(np.radians(tilt_deg))])
            draw.line([*centre, *tip], colour, width=3)
            draw.circle(tip.tolist(), 5, colour)
        name = (answer.case.name or f"{answer.case.file.parent.name}/{answer.case.file.name}")[-NAME_LENGTH:]
        caption = f"off by {answer.error_deg:.1f}°, confidence {answer.confidence:.2f}\n{ascii(name)[1:-1]}"
        draw.text((left, top + CELL + 2), caption, "white", font)
    return sheet
