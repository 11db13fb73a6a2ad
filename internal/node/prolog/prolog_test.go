package prolog_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gresgen/generator/inventory"
	"gresgen/generator/probe"
	"gresgen/internal/node/links"
	"gresgen/internal/node/prolog"
	"gresgen/internal/testkit/expect"
)

// linkedNode has the whole GPU A, and a GPU with the slices B, C and D. B and C share a GPU
// instance. Only the given device files exist, which stands in for a task's device cgroup.
func linkedNode(t *testing.T, usable string) probe.Options {
	t.Helper()
	root := t.TempDir()
	files := []string{
		"proc/driver/nvidia/gpus/0000:07:00.0/information",
		"proc/driver/nvidia/capabilities/gpu1/mig/gi1/ci0/access",
	}
	for name := range strings.FieldsSeq(usable) {
		files = append(files, "dev/"+name)
	}
	for _, file := range files {
		path := filepath.Join(root, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	inv := &inventory.Inventory{GPUs: []inventory.GPU{
		{PCI: "0000:07:00.0", UUID: "A", File: "/dev/gpuA"},
		{PCI: "0000:0f:00.0", File: "/dev/parent", MIG: true, Slices: []inventory.Slice{
			{UUID: "B", GPUInstance: 1, GPUInstanceCap: "/dev/gi1", ComputeInstanceCap: "/dev/ciB"},
			{UUID: "C", GPUInstance: 1, GPUInstanceCap: "/dev/gi1", ComputeInstanceCap: "/dev/ciC"},
			{UUID: "D", GPUInstance: 2, GPUInstanceCap: "/dev/gi2", ComputeInstanceCap: "/dev/ciD"},
		}},
	}}
	if _, err := links.Update(root, inv, links.ReadDriverState(root)); err != nil {
		t.Fatal(err)
	}
	return probe.Options{Root: root, Library: filepath.Join(root, "no-library")}
}

func TestATaskGetsTheDevicesWhoseFilesItMayAllUse(t *testing.T) {
	const threeSlices = "parent gi1 ciB ciC gi2 ciD"
	for name, c := range map[string]struct {
		usable, visible, inStep string
		want, wantError         string
	}{
		"one of two siblings":    {usable: "parent gi1 ciC", visible: "0", inStep: "1", want: "C"},
		"one of a larger step":   {usable: "parent gi2 ciD", visible: "0", inStep: "3", want: "D"},
		"a GPU and a slice":      {usable: "gpuA parent gi2 ciD", visible: "0,1", inStep: "2", want: "A,D"},
		"only a whole GPU":       {usable: "gpuA gi2 ciD", visible: "0", inStep: "1", want: ""},
		"tasks that share":       {usable: threeSlices, visible: "1,2", inStep: "3", want: "C,D"},
		"more than its step has": {usable: threeSlices, visible: "0", inStep: "2", wantError: "can see 3 devices"},
		"a number past the end":  {usable: threeSlices, visible: "3", inStep: "3", wantError: "can see 3 devices"},
	} {
		t.Run(name, func(t *testing.T) {
			task := prolog.Task{Visible: c.visible, StepDevices: c.inStep}
			uuids, err := prolog.UUIDs(t.Context(), task, linkedNode(t, c.usable))
			if got := strings.Join(uuids, ","); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if (err != nil) != (c.wantError != "") || err != nil && !strings.Contains(err.Error(), c.wantError) {
				t.Errorf("got the error %v, want %q", err, c.wantError)
			}
		})
	}
}

func TestAStaleRecordGivesNoUUIDEvenIfTheDriverCannotBeAsked(t *testing.T) {
	options := linkedNode(t, "parent gi2 ciD")
	if err := os.Rename(
		filepath.Join(options.Root, "proc/driver/nvidia/capabilities/gpu1/mig/gi1"),
		filepath.Join(options.Root, "proc/driver/nvidia/capabilities/gpu1/mig/gi5"),
	); err != nil {
		t.Fatal(err)
	}
	uuids, err := prolog.UUIDs(t.Context(), prolog.Task{Visible: "0", StepDevices: "1"}, options)
	if uuids != nil || err == nil || !strings.Contains(err.Error(), "gresgen link") {
		t.Errorf("got %v and the error %v", uuids, err)
	}
}

func TestADeviceWithoutALineIsNeverTheTasksOwn(t *testing.T) {
	options := linkedNode(t, "gpuA parent gi2 ciD")
	lines := []byte("NodeName=n1 Name=gpu MultipleFiles=/dev/parent,/dev/gi2,/dev/ciD\n")
	expect.NoError(t, os.WriteFile(filepath.Join(options.Root, "gres.conf"), lines, 0o644))
	task := prolog.Task{Visible: "0", StepDevices: "1", Node: "n1", SlurmConf: filepath.Join(options.Root, "slurm.conf")}
	uuids, err := prolog.UUIDs(t.Context(), task, options)
	expect.NoError(t, err)
	expect.Same(t, uuids, []string{"D"})
}
