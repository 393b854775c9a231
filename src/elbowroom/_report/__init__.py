"""Audits and comparisons as one HTML page that needs no network."""

from elbowroom._report.page import write_report
