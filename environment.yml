name: infrasharp
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - charset-normalizer
  - click
  - h5netcdf
  - h5py
  - imagecodecs
  - jinja2
  - joblib
  - lazy-loader
  - matplotlib-base
  - numba
  - numpy
  - pandas
  - pillow
  - psutil
  - pyamg
  - pyyaml
  - scikit-image
  - scikit-learn
  - scipy
  - tifffile
  - tqdm
  - xarray
  # For the notebooks
  - ipykernel
  - ipywidgets
  - jupyterlab
  - pip
  - pip:
      # Installs onnxruntime and the notebooks' extras, and enforces the minimum versions
      - .[all,train]
