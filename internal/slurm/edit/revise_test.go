package edit_test

import (
	"cmp"
	"testing"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// wish is a wanted record, and the number of the line that is about its device today. Zero is no line.
type wish struct {
	old    int
	record edit.Record
}

func gpu(old int, typ, minor string) wish {
	return wish{old, edit.Record{Values: edit.Values{Name: "gpu", Type: typ}, Files: []string{"/dev/nvidia" + minor}}}
}

func shards(old int, count, minor string) wish {
	return wish{old, edit.Record{Values: edit.Values{Name: "shard", Count: count}, Files: []string{"/dev/nvidia" + minor}}}
}

func (w wish) at(pci string) wish {
	w.record.Address = inventory.PCIAddress(pci)
	return w
}

func TestARevisionKeepsAllThatIsStillTrue(t *testing.T) {
	const (
		all = "NodeName=n[1-3] "
		a0  = "Name=gpu Type=a File=/dev/nvidia0"
		a1  = "Name=gpu Type=a File=/dev/nvidia1"
		b1  = "Name=gpu Type=b File=/dev/nvidia1"
		b2  = "Name=gpu Type=b File=/dev/nvidia2"
	)
	for name, c := range map[string]struct {
		old    string
		wanted []wish
		// want is "" if the text stays.
		want string
	}{
		"a new device gets the other keys of its type": {
			old:    a0 + " ChunkSizes=1\n" + b1 + " ChunkSizes=2\n",
			wanted: []wish{gpu(1, "a", "0"), gpu(2, "b", "1"), gpu(0, "b", "2"), gpu(0, "a", "3")},
			want: a0 + " ChunkSizes=1\n" + b1 + " ChunkSizes=2\n" + b2 + " ChunkSizes=2\n" +
				"Name=gpu Type=a File=/dev/nvidia3 ChunkSizes=1\n",
		},
		"a new first device goes before the first line": {
			old:    b1 + "\n" + b2 + "\n",
			wanted: []wish{gpu(0, "a", "0"), gpu(1, "b", "1"), gpu(2, "b", "2")},
			want:   a0 + "\n" + b1 + "\n" + b2 + "\n",
		},
		"an address on a list": {
			old:    "Name=gpu Type=a File=/dev/nvidia[0-1] # 0000:3b:00.0\n",
			wanted: []wish{gpu(1, "a", "0"), gpu(1, "a", "1")},
		},
		"an address in capitals": {
			old:    a0 + " #0000:3B:00.0\n",
			wanted: []wish{gpu(1, "a", "0").at("0000:3b:00.0")},
		},
		"an address that is no longer true": {
			old:    a1 + " # 0000:3b:00.0\n",
			wanted: []wish{gpu(1, "a", "1").at("0000:5e:00.0")},
			want:   a1 + " # 0000:5e:00.0\n",
		},
		"a count that stands for something else now": {
			old:    all + "Name=mem Count=1G # " + gpuname.Memory.Comment + "\n",
			wanted: []wish{{1, edit.Record{Values: edit.Values{Name: "mem", Count: "2G"}, Fact: gpuname.NominalMemory.Comment}}},
			want:   all + "Name=mem Count=2G # " + gpuname.NominalMemory.Comment + "\n",
		},
		"a count with a suffix": {
			old:    "Name=shard Count=1K File=/dev/nvidia[0-1]\n",
			wanted: []wish{shards(1, "512", "0"), shards(1, "512", "1")},
		},
		"shares join the list that has as many for each": {
			old: all + "Name=shard Count=4 File=/dev/nvidia[0-1]\n" + all + "Name=shard Count=8 File=/dev/nvidia[2-3]\n",
			wanted: []wish{
				shards(1, "2", "0"), shards(1, "2", "1"), shards(2, "4", "2"), shards(2, "4", "3"), shards(0, "4", "4"),
			},
			want: all + "Name=shard Count=4 File=/dev/nvidia[0-1]\n" + all + "Name=shard Count=12 File=/dev/nvidia[2-4]\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			editor, change, lines := editGresConf(t, "", c.old)
			var records []edit.Record
			for _, w := range c.wanted {
				record := w.record
				if w.old > 0 {
					record.Old = lines[w.old-1]
				}
				records = append(records, record)
			}
			revision := edit.Revise(slurm.Files{"gres.conf": c.old}, lines, records, false)
			for _, node := range []string{"n1", "n2", "n3"} {
				change.Change(edit.NodeChange{Node: node, Revision: revision})
			}
			expectGresConf(t, editor, change, cmp.Or(c.want, c.old))
		})
	}
}
