//go:build system

package system_test

var (
	stableNames = []string{"--device-names=stable"}
	keepNVML    = []string{"--keep-nvml"}
	bothOptions = []string{"--device-names=stable", "--keep-nvml"}
)
