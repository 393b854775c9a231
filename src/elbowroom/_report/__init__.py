"""Audits and comparisons as one HTML page that needs no network."""

from elbowroom._report.files import load_result, write_csv
from elbowroom._report.page import write_report
