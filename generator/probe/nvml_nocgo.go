//go:build !cgo

package probe

import "gresgen/generator/inventory"

func askNVML(string) nvmlView {
	return nvmlView{faults: []inventory.Fault{{Kind: inventory.FaultNoCgo}}}
}
