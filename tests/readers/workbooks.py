"""Writes workbooks whose cells keep their Python types."""

from openpyxl import Workbook


def write_workbook(path, **rows_by_sheet):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path
