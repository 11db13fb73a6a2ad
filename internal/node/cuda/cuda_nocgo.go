//go:build !cgo

package cuda

import "errors"

// Start needs cgo.
func Start() error { return errors.New("this gresgen was built without cgo, and cannot load CUDA") }
