"""Saves a year of weather readings as a workbook with a sheet for each station, and loads it again."""

import tempfile
from datetime import datetime, timedelta

import openpyxl
from inputs import print_digest, rng, words
from openpyxl.styles import PatternFill

FROST = PatternFill("solid", fgColor="CCE5FF")

workbook = openpyxl.Workbook()
for station in range(8):
    readings = workbook.create_sheet(f"Station {station}")
    readings.append(["time", "celsius", "fahrenheit", "humidity", "raining", "remark"])
    for row in range(2, 2922):
        taken, celsius = datetime(2025, 1, 1) + timedelta(hours=3 * row), round(rng.gauss(11, 8), 1)
        readings.append([taken, celsius, f"=B{row}*1.8+32", rng.randrange(100), rng.random() < 0.2, words(1, 2)])
        if celsius < 0:
            readings[f"B{row}"].fill = FROST

with tempfile.TemporaryFile() as file:
    workbook.save(file)
    print_digest(row for sheet in openpyxl.load_workbook(file) for row in sheet.values)
