"""From a request's files and archives to pictures."""

from fogsieve.datasets import archives as archives
