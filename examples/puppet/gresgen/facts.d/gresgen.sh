#!/bin/sh
# Gives the node's plan as the fact gresgen. Puppet sends this file to every node,
# so one without gresgen, or without GPUs that can be trusted, quietly has no fact.
plan=$(gresgen --format json --timeout 20s --create-devices=false 2>/dev/null) || exit 0
printf '{"gresgen": %s}\n' "$plan"
