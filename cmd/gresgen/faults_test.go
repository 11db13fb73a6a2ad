package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/generator/inventory"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

func failing(function string, code sim.Code) func(*sim.Node) {
	return func(n *sim.Node) { n.Failures = []sim.Failure{{Function: function, GPU: sim.AnyGPU, Code: code}} }
}

func TestAnUntrustedNodeGetsStatus3AndNoOutput(t *testing.T) {
	for name, c := range map[string]struct {
		node         string
		change       func(*sim.Node)
		remove, add  string
		flags, words []string
		kind         inventory.FaultKind
		// left is Gres= under --skip-unavailable, where that is a way forward.
		left string
	}{
		"no library": {
			node:   "cloud-t4",
			remove: "lib/" + sim.LibraryName,
			flags:  []string{"--nvml-library", "/no/such.so"},
			kind:   "no-library",
			words:  []string{"/no/such.so", "install"},
		},
		"wrong library": {
			node:  "cloud-t4",
			flags: []string{"--nvml-library", "libc.so.6"},
			kind:  "no-library",
			words: []string{"has no nvmlInit"},
		},
		"no driver": {
			node:   "cloud-t4",
			change: failing("nvmlInit_v2", sim.DriverNotLoaded),
			kind:   "driver-not-loaded",
			words:  []string{"not loaded", "modprobe"},
		},
		"mismatch": {
			node:   "cloud-t4",
			change: failing("nvmlInit_v2", sim.VersionMismatch),
			kind:   "version-mismatch",
			words:  []string{"mismatch", "reboot"},
		},
		"hang": {
			node:   "cloud-t4",
			change: failing("nvmlDeviceGetName", sim.Hang),
			flags:  []string{"--timeout", "300ms"},
			kind:   "timeout",
			words:  []string{"300ms", "--timeout"},
		},
		"lost": {
			node:   "v100-and-rtx",
			change: func(n *sim.Node) { n.GPUs[1].State = sim.Lost },
			kind:   "gpu-lost",
			words:  []string{"0000:3b:00.0", "lost", "--skip-unavailable"},
			left:   "gpu:tesla_v100-pcie-32gb:1,gpu:quadro_rtx_6000:1",
		},
		"unbound": {
			node:   "v100-and-rtx",
			change: func(n *sim.Node) { n.GPUs[2].State = sim.Unbound },
			kind:   "gpu-unbound",
			words:  []string{"0000:86:00.0", "no driver bound"},
			left:   "gpu:tesla_v100-pcie-32gb:1,gpu:quadro_rtx_6000:1",
		},
		"hidden": {
			node:   "v100-and-rtx",
			change: func(n *sim.Node) { n.GPUs[0].State = sim.Hidden },
			kind:   "gpu-hidden",
			words:  []string{"0000:18:00.0", "outside any job"},
			left:   "gpu:quadro_rtx_6000:2",
		},
		"hidden, without /proc": {
			node:   "v100-and-rtx",
			change: func(n *sim.Node) { n.GPUs[0].State = sim.Hidden },
			remove: "proc/driver",
			kind:   "gpu-hidden",
			words:  []string{"0000:18:00.0"},
			left:   "gpu:quadro_rtx_6000:2",
		},
		"denied by an old driver": {
			node:   "v100-and-rtx",
			change: func(n *sim.Node) { n.GPUs[0].State = sim.Denied },
			kind:   "gpu-hidden",
			words:  []string{"0000:18:00.0"},
			left:   "gpu:quadro_rtx_6000:2",
		},
		"hidden slice": {
			node:   "a100-mig",
			change: func(n *sim.Node) { n.GPUs[1].MIG[0].Hidden = true },
			kind:   "slices-hidden",
			words:  []string{"0000:44:00.0", "2 of 3"},
			left:   "gpu:nvidia_a100_3g.20gb:3,gpu:nvidia_a100_2g.10gb:8",
		},
		"no instances": {
			node:   "a100-mig",
			change: func(n *sim.Node) { n.GPUs[0].MIG = []sim.Slice{} },
			kind:   "mig-without-instances",
			words:  []string{"0000:03:00.0", "nvidia-smi mig"},
			left:   "gpu:nvidia_a100_3g.20gb:3,gpu:nvidia_a100_2g.10gb:6",
		},
		"no device file": {
			node:   "cloud-t4",
			remove: "dev/nvidia0",
			kind:   "missing-device-file",
			words:  []string{"/dev/nvidia0", "--create-devices"},
		},
		"no cap file": {
			node:   "a100-mig",
			remove: "dev/nvidia-caps/nvidia-cap157",
			kind:   "missing-device-file",
			words:  []string{"nvidia-cap157"},
		},
		"no GPU": {
			node:   "cloud-t4",
			change: func(n *sim.Node) { n.GPUs = nil },
			kind:   "no-gpu",
			words:  []string{"--allow-empty"},
		},
		"Jetson": {
			node:  "cloud-t4",
			add:   "dev/nvgpu/igpu0/ctrl",
			kind:  "unsupported-platform",
			words: []string{"Jetson"},
		},
		"WSL": {
			node:  "cloud-t4",
			add:   "dev/dxg",
			kind:  "unsupported-platform",
			words: []string{"WSL"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := sim.Load(c.node)
			if c.change != nil {
				c.change(node)
			}
			m := install(t, node)
			if c.remove != "" {
				expect.NoError(t, os.RemoveAll(m.path(c.remove)))
			} else if c.add != "" {
				write(t, m.path(c.add), "")
			}
			m.run(t, c.flags...).refused(t, 3, c.words...)
			expect.Contains(t, m.run(t, append(c.flags, "list")...).ok(t), append(c.words, "broken: ")...)

			probed := m.run(t, append(c.flags, "probe")...)
			var inv inventory.Inventory
			expect.NoError(t, json.Unmarshal([]byte(probed.stdout), &inv))
			expect.Same(t, probed.status, 3)
			expect.Same(t, inv.Faults[0].Kind, c.kind)
			run(t, "--inventory", write(t, m.path("saved.json"), probed.stdout)).refused(t, 3, c.words...)

			if skipping := m.run(t, append(c.flags, "--skip-unavailable", "--format", "gres")...); c.left == "" {
				skipping.refused(t, 3, c.words...)
			} else {
				expect.Same(t, skipping.ok(t), c.left+"\n")
				expect.Contains(t, skipping.stderr, "gresgen: warning: GPU "+c.words[0])
			}
			if empty := m.run(
				t,
				append(c.flags, "--allow-empty", "--format", "gres")...); c.kind == inventory.FaultNoGPU {
				expect.Same(t, empty.ok(t), "\n")
			} else {
				empty.refused(t, 3)
			}
		})
	}
}

func TestANodeWithoutGPUsOrDriverCanCountAsEmpty(t *testing.T) {
	node := sim.Load("cloud-t4")
	node.GPUs = nil
	m := install(t, node)
	m.run(t, "--nvml-library", "/no/such.so").refused(t, 3, "no NVIDIA GPU", "library cannot be loaded")
	expect.Contains(t, m.run(t, "--nvml-library", "/no/such.so", "--allow-empty").ok(t), "and no Gres\nAutoDetect=off\n")
}

func TestExpectCountsPhysicalGPUs(t *testing.T) {
	run(t, "--example", "a100-mig", "--expect", "4").ok(t)
	run(t, "--example", "dgx-station-a100", "--expect", "4").refused(t, 3, "5 GPUs answered", "--expect is 4")
}

func TestWhatDoesNotShortenTheFileIsOnlyAWarning(t *testing.T) {
	node := sim.Load("dgx-station-a100")
	node.GPUs[0].MIGPending, node.GPUs[1].State, node.GPUs[3].State = true, sim.VFIO, sim.Unbound
	r := install(t, node).run(t, "--format", "gres")
	expect.Same(t, r.ok(t), "gpu:nvidia_a100-sxm4-80gb:3\n")
	expect.Contains(
		t,
		r.stderr,
		"0000:01:00.0 (NVIDIA A100-SXM4-80GB) has a pending MIG",
		"0000:47:00.0 is not held",
		"vfio-pci",
		"0000:c1:00.0 is not held",
	)
}

func TestCreateDevicesAsksNvidiaModprobeForWhatIsMissing(t *testing.T) {
	m := install(t, sim.Load("a100-mig"))
	want := m.run(t).ok(t)
	for _, file := range []string{"dev/nvidia1", "dev/nvidia-caps/nvidia-cap156", "dev/nvidia-caps/nvidia-cap157"} {
		expect.NoError(t, os.Remove(m.path(file)))
	}
	modprobe := write(t, m.path("bin/nvidia-modprobe"), "#!/bin/sh\necho no privilege; exit 1\n")
	expect.NoError(t, os.Chmod(modprobe, 0o755))
	t.Setenv("PATH", m.path("bin")+":"+os.Getenv("PATH"))
	m.run(t, "--create-devices").refused(t, 3, "nvidia-modprobe -c 1", "no privilege")

	// As the real one does, this reads a cap's minor from the file that it is given.
	write(
		t,
		modprobe,
		fmt.Sprintf(
			"#!/bin/sh\ncd %s\ncase $1 in -c) touch dev/nvidia$2;; -f) touch dev/nvidia-caps/nvidia-cap$(cut -d' ' -f2 .$2);; esac\n",
			m,
		),
	)
	config := write(t, m.path("config.yaml"), "create-devices: true\n")
	m.run(t, "--create-devices", "--output", m.path("out"), "--diff").refused(t, 2, "--create-devices")
	m.run(t, "--config", config, "--output", m.path("out"), "--diff").refused(t, 3, "/dev/nvidia1")
	expect.Same(t, m.run(t, "--config", config).ok(t), want)
}

func TestAnOldDriverGivesFewerFactsAndTheSameLines(t *testing.T) {
	node := sim.Load("dgx-1")
	want := install(t, node).run(t).ok(t)
	node.Lacks = []string{
		"nvmlDeviceGetArchitecture",
		"nvmlDeviceGetNumGpuCores",
		"nvmlDeviceGetMigMode",
		"nvmlDeviceGetMaxMigDeviceCount",
		"nvmlDeviceGetMigDeviceHandleByIndex",
		"nvmlDeviceGetAttributes_v2",
		"nvmlDeviceGetDisplayActive",
	}
	m := install(t, node)
	expect.Same(t, m.run(t).ok(t), want)
	if probed := m.run(
		t,
		"probe",
	).ok(
		t,
	); regexp.MustCompile("architecture|cuda_cores|display_active").MatchString(probed) ||
		!strings.Contains(probed, `"mps": "volta"`) {
		t.Errorf("facts that the driver lacks are not absent, or MPS is:\n%s", probed)
	}
	m.run(t, "--attr", "c=cuda-cores").refused(t, 2, "does not report", "--attr c=4096")

	node.Lacks = []string{"nvmlDeviceGetMinorNumber"}
	install(t, node).run(t).refused(t, 3, "nvmlDeviceGetMinorNumber", "too old")
}

func TestSlicesWithoutNamesGetProfilesFromTheirSizes(t *testing.T) {
	node := sim.Load("a100-mig")
	node.NamelessSlices, node.GPUs = true, node.GPUs[:1]
	node.GPUs[0].MIG[0].Profile = "1c.3g.20gb"
	expect.Same(
		t,
		install(t, node).run(t, "--format", "gres").ok(t),
		"gpu:nvidia_a100_1c.3g.20gb:1,gpu:nvidia_a100_2g.10gb:2\n",
	)
}

func TestEfficiencyCoresCountOnlyForSlurm2205(t *testing.T) {
	node := sim.Load("workstation-display")
	node.CPU.Efficiency = "6-7"
	m := install(t, node)
	expect.Contains(t, m.run(t, "--format", "slurm.conf").ok(t), "CPUs=6 Sockets=1 CoresPerSocket=6 ")
	expect.Contains(
		t,
		m.run(t, "--format", "slurm.conf", "--slurm-version", "22.05").ok(t),
		"CPUs=8 Sockets=1 CoresPerSocket=8 ",
	)
}

func TestTextFromHardwareAddsNoKeyAndNoLine(t *testing.T) {
	node := sim.Load("cloud-t4")
	node.GPUs[0].Name, node.GPUs[0].DisplayActive = "T4 Count=9\nName=evil '$(x)' #\x1b[2J", true
	m := install(t, node)
	r := m.run(t)
	expect.Contains(
		t,
		r.ok(t),
		"\nName=gpu Type=t4_count9nameevil_x_2j File=/dev/nvidia0 Flags=nvidia_gpu_env # 0000:00:1e.0\n",
	)
	expect.Contains(t, r.stderr, "--exclude 'name:t4 count 9 name evil x 2j'\n")
	expect.Same(t, strings.Count(r.stderr, "\n"), 1)
	expect.Same(t, strings.Count(m.run(t, "list").ok(t), "\n"), 4)
}

// faultNode has whole, linked and sliced GPUs on two sockets, and few CPUs.
func faultNode() *sim.Node {
	node := sim.Load("a100-mig-and-whole")
	node.CPU.CoresPerSocket, node.GPUs = 2, node.GPUs[1:]
	node.GPUs[0].MIG = node.GPUs[0].MIG[:2]
	node.GPUs[0].CPUs, node.GPUs[1].CPUs, node.GPUs[2].CPUs = "0-1", "2-3", "2-3"
	return node
}

// rightOrRefused checks that a run gave the right file, or refused properly.
func rightOrRefused(t *testing.T, what string, r result, right string) (refused bool) {
	t.Helper()
	refused = r.status == 3 && r.stdout == "" && strings.HasPrefix(r.stderr, "gresgen: error: ") &&
		strings.Contains(r.stderr, "; ")
	if !refused && (r.status != 0 || r.stdout != right) {
		t.Errorf("%s: %s", what, r)
	}
	return refused
}

func TestEachNVMLCallCanFail(t *testing.T) {
	t.Parallel()
	node := faultNode()
	m := install(t, node)
	right := m.run(t).ok(t)
	withoutLinks := m.run(t, "--no-links").ok(t)

	used := regexp.MustCompile(
		`"(nvml[A-Z]\w+)"`,
	).FindAllStringSubmatch(
		read(t, "../../generator/probe/nvml.go")+read(t, "../../generator/probe/nvml_gpu.go"),
		-1,
	)
	offered := regexp.MustCompile(
		`(?m)^nvmlReturn_t (nvml\w+)\(`,
	).FindAllStringSubmatch(
		read(t, "../../internal/testkit/sim/c/nvml.c"),
		-1,
	)
	var harmless []string
	for _, function := range offered {
		name := function[1]
		if !slices.ContainsFunc(used, func(u []string) bool { return u[1] == strings.Split(name, "_")[0] }) {
			continue
		}
		for _, code := range []sim.Code{sim.Unknown, sim.GPUIsLost, sim.NoPermission, sim.NotSupported} {
			failing(name, code)(node)
			expect.NoError(t, node.WriteDescription(string(m)))
			want := right
			if code == sim.NotSupported && strings.Contains(name, "NvLink") {
				want = withoutLinks // That is how NVML says that there are none.
			}
			if !rightOrRefused(t, fmt.Sprint(name, " gives ", code), m.run(t), want) && code == sim.Unknown {
				harmless = append(harmless, name)
			}
		}
	}
	expect.Same(
		t,
		harmless,
		[]string{"nvmlShutdown", "nvmlSystemGetDriverVersion", "nvmlDeviceGetFieldValues", "nvmlDeviceGetCpuAffinity"},
	)
}

func TestEachSystemFileCanBeMissingOrRubbish(t *testing.T) {
	t.Parallel()
	m := install(t, faultNode())
	right := m.run(t).ok(t)
	refusals := 0
	for _, top := range []string{"proc", "sys"} {
		expect.NoError(t, filepath.WalkDir(m.path(top), func(path string, entry fs.DirEntry, err error) error {
			expect.NoError(t, err)
			expect.NoError(t, os.Rename(path, m.path("aside")))
			contents := []string{"missing"}
			if entry.Type().IsRegular() {
				contents = append(contents, "", "\x00\xff rubbish -1\n:\n", "99999999999999999999")
			}
			for _, content := range contents {
				if content != "missing" {
					write(t, path, content)
				}
				r := m.run(t)
				// A host name is any text, so one that Slurm cannot carry is a matter of usage.
				if strings.HasSuffix(path, "hostname") && r.status == 2 {
					r.refused(t, 2, "--node-name")
				} else if rightOrRefused(t, fmt.Sprintf("%s is %q", path, content), r, right) {
					refusals++
				}
			}
			return os.Rename(m.path("aside"), path)
		}))
	}
	if refusals == 0 {
		t.Error("no damage was noticed, so the files are not the ones that are read")
	}
}

func TestWithoutCgoOnlyTheLiveProbeIsMissing(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "gresgen")
	build := exec.Command("go", "build", "-o", binary, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	capture(t, build).ok(t)
	capture(t, exec.Command(binary, "--config", os.DevNull)).refused(t, 3, "without cgo", "--inventory")
	example := capture(t, exec.Command(binary, "--example", "dgx-1", "--config", os.DevNull)).ok(t)
	expect.Same(t, example, run(t, "--example", "dgx-1").ok(t))
}

func TestTheKernelsNewerTopologyNamesWillDo(t *testing.T) {
	m := install(t, faultNode())
	want := m.run(t, "probe").ok(t)
	dirs, err := filepath.Glob(m.path("sys/devices/system/cpu/cpu*/topology"))
	expect.NoError(t, err)
	expect.Same(t, len(dirs), 4)
	for _, dir := range dirs {
		expect.NoError(t, os.Rename(dir+"/core_siblings_list", dir+"/package_cpus_list"))
		expect.NoError(t, os.Rename(dir+"/thread_siblings_list", dir+"/core_cpus_list"))
	}
	expect.Same(t, m.run(t, "probe").ok(t), want)
}

func TestOnlyTheHostsMemoryCountsAsRealMemory(t *testing.T) {
	// 97% of 480 GiB, rounded down to whole GiB.
	const want = " RealMemory=476160 "
	grace := sim.Load("gh200-quad")
	grace.MemoryMiB = 480 * 1024
	for _, onlineMiB := range []int{380 * 1024, 0} {
		grace.NUMAGPUMemoryMiB = onlineMiB
		grace.CPU.CPULessNUMANodes = min(onlineMiB, 32)
		expect.Contains(t, install(t, grace).run(t, "--format", "slurm.conf").ok(t), want)
	}

	// Beside other GPUs, a NUMA node without CPUs is CXL memory, which jobs can use.
	withCXL := sim.Load("cloud-t4")
	withCXL.MemoryMiB = 480 * 1024
	withCXL.CPU.CPULessNUMANodes = 2
	expect.Contains(t, install(t, withCXL).run(t, "--format", "slurm.conf").ok(t), want)
}
