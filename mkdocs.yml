site_name: proxjax
site_description: Sparse and composite optimization in JAX
strict: true
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  __pycache__/
extra_css: [api.css]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Getting started: index.md
  - Guides:
      - Solvers: solvers.md
      - The first call: first-call.md
      - Losses and penalties: catalogue.md
      - Composite problems: composite.md
      - Writing your own: extending.md
      - Derivatives and batches: derivatives.md
      - optax: optax.md
      - Differential networks: networks.md
      - scikit-learn estimators: estimators.md
      - Survival data: survival.md
      - From glmnet: glmnet.md
      - Graphical models: graphical_models.md
      - Scale: scale.md
      - Saving and loading: persistence.md
  - API:
      - Overview: api.md
      - Solvers and results: api/solvers.md
      - Losses: api/losses.md
      - Penalties: api/penalties.md
      - Base classes and checks: api/extending.md
      - Optax transformations: api/optax.md
      - Differential networks: api/networks.md
      - Estimators: api/estimators.md
      - Pickle format: api/migrations.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/resolve_defaults.py]
            heading_level: 3
            show_source: false
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            # Each page lists the public members of a class. The others are solver hooks.
            filters: ["!.*"]
            inherited_members: true
            group_by_category: false
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
