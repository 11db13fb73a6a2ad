## gresgen's policy. Each key is the flag of the same name: see gresgen(1).
## This file applies first, then its matching overrides in order, then the flags.
## Lists add up, and single values replace. Remove one # to use an example.
##
## A selector is all, display, name:WORDS, profile:1g.5gb, a PCI address, a UUID
## or /dev/nvidiaN. Names and PCI addresses stay the same between boots.

## Fail unless exactly this many physical GPUs answer.
#expect: 8

## Leave out GPUs that are lost, hidden, or in MIG mode without instances.
#skip-unavailable: true

## Accept a node with nothing to schedule.
#allow-empty: true

## Have nvidia-modprobe create missing device files.
#create-devices: true

## Devices not to schedule, and devices to schedule whatever excludes them.
#exclude:
#  - "name:GT 710"
#  - "0000:c1:00.0"
#include:
#  - "name:DGX Display"

## Devices to leave out of every GRES, so that every job can open them.
#omit:
#  - "name:T400"

## The GRES that hides excluded devices from jobs, or off.
#fence: excluded

## Type names: autodetect (nvidia_a100-sxm4-40gb), short (a100) or none.
#type-style: short

## Name some devices yourself. The last match wins.
#type:
#  - "name:T4=small"

## List these types first, to match an existing Gres=.
#type-order: [a100, small]

## Flags= of the gpu lines.
#gpu-flags: [nvidia_gpu_env]

## What Slurm counts as a socket: package, numa or l3.
#socket-model: package

## Count Intel's efficiency cores, as SlurmdParameters=allow_ecores does.
#allow-ecores: true

## Leave out Cores= or Links=.
#no-cores: true
#no-links: true

## Keep a Cores= that names every core, as RestrictedCoresPerGPU= needs.
#all-cores: true

## MPS shares per GPU: a count, or one per so much memory. One GPU at a time
## serves MPS jobs, or all do.
#mps: 100
#mps-sharing: all

## Leave the types off mps and shard, to match an existing Gres=.
#untyped-shares: true

## Shards per device, in the same way. Use either mps or shards.
#shards: 4G

## GRES that jobs ask for but do not use up: memory, cuda-cores or a literal.
#attr:
#  - vram=memory

## Features for --constraint: model, architecture, compute, memory or a template.
#feature: [model, memory]
#feature-prefix: gpu_

## File names that stay the same when minors or MIG instance ids move. They need
## gresgen-link.service on each node.
#device-names: stable

## Keep Slurm's NVML plugin loaded, for gres/gpumem, gres/gpuutil and --gpu-freq.
## Do not use it on cloud nodes, or without that plugin.
#keep-nvml: true

## Put NodeName= on each line: a name, or a hostlist of identical nodes.
#node-name: "gpu[01-16]"

## The Slurm that reads the result.
#slurm-version: "24.11"

## Settings for some nodes only, so that one file serves a whole cluster.
#overrides:
#  - nodes: "gpu[01-16]"
#    expect: 4
#  - nodes: "viz[1-2]"
#    exclude: ["name:T400"]
