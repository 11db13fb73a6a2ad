package examples_test

import (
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
