name: Bug report
description: A wrong result, a crash, a failed install or a slow call
labels: [bug]
body:
  - type: textarea
    id: report
    attributes:
      label: Output of `python -m roi_ops`
      description: Run it where the problem happens. If the install failed, give the end of `pip install -v` instead.
      render: text
    validations:
      required: true
  - type: textarea
    id: problem
    attributes:
      label: What happened, and what you expected
    validations:
      required: true
  - type: textarea
    id: example
    attributes:
      label: A short program that shows it
      description: Random tensors of the same shapes, dtypes and devices are usually enough.
      render: python
