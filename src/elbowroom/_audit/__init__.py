"""The audit: a model beside its data."""

from elbowroom._audit.audit import audit
from elbowroom._audit.compare import compare
from elbowroom._audit.comparison import ComparisonResult
from elbowroom._audit.examples import Example
from elbowroom._audit.result import AuditResult
