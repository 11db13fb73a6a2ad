# The site's choices, from `gresgen migrate --print-config`.
type:
  - name:NVIDIA A100-SXM4-40GB=a100
