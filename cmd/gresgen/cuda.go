package main

import (
	"github.com/spf13/cobra"

	"gresgen/internal/node/cuda"
)

// newStartCUDA is the process in which a roll-out tries CUDA on a node. It is no part of the compatibility promise.
func newStartCUDA() *cobra.Command {
	return &cobra.Command{
		Use:    "start-cuda",
		Hidden: true,
		Args:   noArgs,
		RunE:   func(*cobra.Command, []string) error { return cuda.Start() },
	}
}
