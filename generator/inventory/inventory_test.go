package inventory_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"gresgen/generator/inventory"
	"gresgen/internal/testkit/expect"
)

func cpus(t *testing.T, lists ...string) (sets []inventory.CPUSet) {
	t.Helper()
	for _, list := range lists {
		set, err := inventory.ParseCPUSet(list)
		if err != nil {
			t.Fatal(err)
		}
		sets = append(sets, set)
	}
	return sets
}

func TestCoresAreNumberedAlongHwlocsTree(t *testing.T) {
	// Sockets alternate, and so do the two NUMA nodes of each.
	topology := inventory.Topology{
		Packages:  cpus(t, "1,3,5,7", "0,2,4,6"),
		NUMANodes: cpus(t, "0,4", "1,5", "2,6", "3,7"),
		Cores:     []inventory.CoreRun{{First: cpus(t, "0-7")[0]}},
	}
	layout, err := topology.Layout(inventory.SocketNUMA, false)
	if err != nil {
		t.Fatal(err)
	}
	var got []inventory.Core
	for _, one := range cpus(t, "0", "4", "2", "6", "1", "5", "3", "7") {
		got = append(got, layout.CoresOf(one)...)
	}
	if !slices.Equal(got, []inventory.Core{0, 1, 2, 3, 4, 5, 6, 7}) || layout.Sockets != 4 {
		t.Errorf("got cores %v on %d sockets", got, layout.Sockets)
	}
	if _, err := topology.Layout(inventory.SocketL3, false); err == nil {
		t.Error("a node without L3 groups has a layout by them")
	}
}

func TestUnevenSocketsAreRoundedDownAsSlurmDoes(t *testing.T) {
	topology := inventory.Topology{
		Packages: cpus(t, "0-3", "4-6"),
		Cores:    []inventory.CoreRun{{First: cpus(t, "0-6")[0]}},
	}
	layout, _ := topology.Layout(inventory.SocketPackage, false)
	first, last := layout.SocketOf(cpus(t, "4-6")[0])
	if !layout.Uneven || layout.CoresPerSocket != 3 || first != 3 || last != 5 {
		t.Errorf("got %+v, and cores %d-%d", layout, first, last)
	}
}

func TestPCIAddressesAreOneWhateverTheSpelling(t *testing.T) {
	for spelling, want := range map[string]inventory.PCIAddress{
		"00000009:C1:00.0": "0009:c1:00.0",
		"3b:00.0":          "0000:3b:00.0",
		"10000:01:00.1":    "10000:01:00.1",
		"3b:00":            "",
		"0":                "",
		"1:2:3:4.0":        "",
	} {
		if got, err := inventory.ParsePCIAddress(spelling); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", spelling, got, err)
		}
	}
}

// version1 is frozen: every later gresgen must read it whole.
func version1(t testing.TB) string {
	data, err := os.ReadFile("testdata/version1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestVersion1ReadsWhole(t *testing.T) {
	inv, err := inventory.Read(strings.NewReader(version1(t)))
	if err != nil {
		t.Fatal(err)
	}
	again, err := inv.JSON()
	if err != nil {
		t.Fatal(err)
	}
	var want bytes.Buffer
	if err := json.Indent(&want, []byte(version1(t)), "", "  "); err != nil {
		t.Fatal(err)
	}
	if string(again) != want.String() {
		t.Errorf("it is written back as:\n%s", again)
	}
}

func TestContradictionsAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{`"minor": 1, "file": "/dev/nvidia1"`, `"minor": 0, "file": "/dev/nvidia0"`, "two devices have /dev/nvidia0"},
		{`"1g.5gb"`, `"1g.5gb Count=2"`, `"profile"`},
		{`"MIG-1"`, `"MIG-1\nName=x"`, `"uuid"`},
		{`nvidia-cap13"`, `nvidia-cap13,/dev/mem"`, `"ci_cap"`},
		{`"mig": true,`, ``, `without "mig"`},
		{`"thread_offsets": [4]`, `"thread_offsets": [1]`, "in two cores"},
		{`"memory_mib": 64000`, `"memory_mib": "64G"`, `line 5: "memory_mib" cannot be a JSON string`},
		{`"host": "gpu1",`, `"host": "gpu1"`, "line 4 is not valid JSON"},
	} {
		changed := strings.Replace(version1(t), c[0], c[1], 1)
		_, err := inventory.Read(strings.NewReader(changed))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: got %v, want %s", c[1], err, c[2])
		}
	}
}

func TestEveryCutIsCalledACut(t *testing.T) {
	whole := strings.TrimSpace(version1(t))
	for n := 1; n < len(whole); n++ {
		_, err := inventory.Read(strings.NewReader(whole[:n] + "\n"))
		if err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("cut after %d bytes: got %v", n, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(version1(f)))
	f.Fuzz(func(t *testing.T, data []byte) {
		inv, err := inventory.Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		first, _ := inv.JSON()
		again, err := inventory.Read(bytes.NewReader(first))
		if err != nil {
			t.Fatalf("%v, in its own output:\n%s", err, first)
		}
		if second, _ := again.JSON(); !bytes.Equal(first, second) {
			t.Fatalf("%s\nbecame\n%s", first, second)
		}
	})
}

func TestAFaultNamesItsGPUAsFarAsThatIsKnown(t *testing.T) {
	for want, fault := range map[string]inventory.Fault{
		"GPU 0000:3b:00.0 (T4) is lost: Xid?79": {Kind: inventory.FaultLost, PCI: "0000:3b:00.0", Model: "T4", Detail: "Xid\n79"},
		"a GPU is lost":                         {Kind: inventory.FaultLost},
		"from-the-future":                       {Kind: "from-the-future"},
	} {
		expect.Equal(t, "the cause", fault.Cause(), want)
	}
}

func TestAnAddressMayBeWrittenAsTheKernelPrintsIt(t *testing.T) {
	for _, text := range []string{"PCI:0000:e3:00", "0000:E3:00", "e3:00.0", "00000000:E3:00.0"} {
		pci, err := inventory.ParsePCIAddress(text)
		expect.NoError(t, err)
		expect.Equal(t, text, pci, "0000:e3:00.0")
	}
}
