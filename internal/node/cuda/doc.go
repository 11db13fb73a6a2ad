// Package cuda finds out whether CUDA starts on this node. NVML can answer while it does
// not, as when Fabric Manager has another version than the driver.
package cuda
