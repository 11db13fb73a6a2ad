package examples_test

import (
	"os"
	"testing"

	"gresgen/examples"
	"gresgen/internal/testkit/expect"
)

func TestEachExampleIsAValidInventoryUnderItsOwnName(t *testing.T) {
	for _, name := range examples.Names() {
		inv, err := examples.Load(name)
		expect.NoError(t, err)
		expect.Equal(t, "the host", inv.Host, name)
	}
	_, err := examples.Load("dgx-a10")
	expect.Error(t, err, "dgx-a100")
}

// Each must work when it is copied alone.
func TestTheRoleAndTheModuleHoldANodeWithTheSameScript(t *testing.T) {
	role, err := os.ReadFile("ansible/roles/gresgen/files/hold-node")
	expect.NoError(t, err)
	module, err := os.ReadFile("puppet/gresgen/files/hold-node")
	expect.NoError(t, err)
	expect.Same(t, string(module), string(role))
}
