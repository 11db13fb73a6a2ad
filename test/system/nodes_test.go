//go:build system

package system_test

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// unenforced returns the fenced files that this Slurm leaves open by default.
func unenforced(m *cluster.Machine) []string {
	if m.Version == "22.05" && m.Node.Name == "dgx-station-a100" {
		return []string{"/dev/nvidia3"}
	}
	return nil
}

func TestEveryNodeGivesJobsExactlyTheirDevices(t *testing.T) {
	t.Parallel()
	for _, name := range sim.Names() {
		onEachSlurm(t, name, func(t *testing.T, m *cluster.Machine) {
			for _, entry := range deploy(m) {
				fields := strings.Split(entry, ":")
				if fields[0] != "gpu" {
					continue
				}
				typ := fields[1]
				sight := m.Srun("--gres=gpu:" + typ + ":1")[0]
				d := deviceOf(t, m, without(sight.Open, unenforced(m)...))
				expect.Equal(t, "the type of the job's device", plainType(d), typ)
				expect.Equal(t, "CUDA_VISIBLE_DEVICES", sight.CUDA, "0")
			}
			expect.Equal(t, "files open to a job without GPUs", m.Srun()[0].Open, unenforced(m))

			for _, gpu := range m.Node.GPUs {
				isLinked := func(peer sim.GPU) bool { return gpu.NVLinks[peer.PCI] > 0 }
				if slices.ContainsFunc(m.Node.GPUs, isLinked) {
					checkLinkedPair(t, m, plainType(sim.Device{GPU: &gpu}))
					break
				}
			}
		})
	}
}

// checkLinkedPair asks for two GPUs on a node where those of one type are linked.
func checkLinkedPair(t *testing.T, m *cluster.Machine, typ string) {
	expectLinked := func(request string) {
		pair := without(m.Srun(request)[0].Open, unenforced(m)...)
		if len(pair) != 2 {
			t.Errorf("%s got %v, which is not a pair", request, pair)
			return
		}
		first := deviceOf(t, m, pair[:1]).GPU
		second := deviceOf(t, m, pair[1:]).GPU
		if first.NVLinks[second.PCI] == 0 {
			t.Errorf("%s got %v, which is not a linked pair", request, pair)
		}
	}
	// Slurm looks at links only among the devices on the job's socket, and here the
	// first socket has two that are not linked. AutoDetect gives the same result.
	if m.Node.Name == "interleaved" || m.Node.Name == "a100-mig-and-whole" {
		expectLinked("--gpus=" + typ + ":2")
		explicit := m.Srun("--gpus=2")[0].Open
		m.MustStart("GresTypes=gpu\nNodeName=node1 "+m.Node.Topology()+" Gres="+detectedGres(m), "AutoDetect=nvml\n")
		expect.Equal(t, "what --gpus=2 gets, compared with AutoDetect", explicit, m.Srun("--gpus=2")[0].Open)
		deploy(m, "--no-cores")
	}
	expectLinked("--gpus=2")
}

// plainType is a device's default type, from its description.
func plainType(d sim.Device) string {
	name := strings.NewReplacer(" ", "_", "(", "", ")", "").Replace(strings.ToLower(d.GPU.Name))
	if d.Profile == "" {
		return name
	}
	return strings.Split(name, "-")[0] + "_" + d.Profile
}

// record is a GPU as `slurmd -G` prints it.
type record struct {
	Type, Files, Cores string
	Links              []string
}

var recordLine = regexp.MustCompile(
	`Gres Name=gpu Type=(\S+) Count=1 .*File=(\S+)(?: Cores=(\S+))?(?:.* Links=([-\d,]+))?`)

// records returns slurmd's own view of the GPUs, in its order.
func records(m *cluster.Machine) (all []record) {
	result := m.Try("slurmd", "-G")
	for _, match := range recordLine.FindAllStringSubmatch(result.Stdout+result.Stderr, -1) {
		all = append(all, record{
			Type:  strings.Replace(match[1], "(null)", "", 1),
			Files: match[2],
			Cores: match[3],
			Links: strings.FieldsFunc(match[4], func(r rune) bool { return r == ',' }),
		})
	}
	return all
}

// view is a GPU in terms that do not depend on its place in a list.
type view struct {
	Type    string
	Sockets []int
	Links   map[string]string // by the far end's file
}

// views keys the records by their files. Columns names the device of each link.
func views(m *cluster.Machine, all []record, columns []string) map[string]view {
	byFiles := map[string]view{}
	for _, r := range all {
		v := view{Type: r.Type, Links: map[string]string{}}
		cpu := m.Node.CPU
		allCores := fmt.Sprint("0-", cpu.Sockets*cpu.CoresPerSocket-1)
		from, to, _ := strings.Cut(cmp.Or(r.Cores, allCores), "-")
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		v.Sockets = []int{first / cpu.CoresPerSocket, last / cpu.CoresPerSocket}
		for i, n := range r.Links {
			if n != "0" && n != "-1" {
				v.Links[columns[i]] = n
			}
		}
		byFiles[r.Files] = v
	}
	return byFiles
}

// intended changes AutoDetect's view by each difference that gresgen has on purpose.
func intended(m *cluster.Machine, detected map[string]view) {
	retype := func(files, typ string) {
		v := detected[files]
		v.Type = typ
		detected[files] = v
	}
	switch m.Node.Name {
	case "dgx-station-a100":
		// The display card is fenced, not offered.
		delete(detected, "/dev/nvidia3")
	case "pascal-and-volta":
		// Slurm cannot use the parentheses in its own nvidia_titan_x_(pascal).
		retype("/dev/nvidia0", "nvidia_titan_x_pascal")
		retype("/dev/nvidia1", "nvidia_titan_x_pascal")
	case "h200-compute-instances":
		// AutoDetect stops at the gap in the MIG indexes, and misses the last slice.
		last := m.Node.Devices()[4]
		detected[strings.Join(last.Files, ",")] = view{Type: plainType(last), Sockets: []int{0, 0}}
		// 22.05 builds profiles from memory sizes, while gresgen uses NVIDIA's.
		for _, d := range m.Node.Devices() {
			if m.Version == "22.05" {
				retype(strings.Join(d.Files, ","), plainType(d))
			}
		}
	}
}

// detectedGres returns a Gres= under which AutoDetect keeps every device with its own name.
func detectedGres(m *cluster.Machine) string {
	m.Configure("GresTypes=gpu\nNodeName=node1 "+m.Node.Topology()+" Gres=gpu:nothing:1", "AutoDetect=nvml\n")
	result := m.Try("slurmd", "-G")
	counts := map[string]int{}
	_, ignored, _ := strings.Cut(result.Stdout+result.Stderr, "autodetected GPUs are being ignored")
	for _, f := range regexp.MustCompile(`GRES\[gpu\] Type:(\S+) Count:1`).FindAllStringSubmatch(ignored, -1) {
		counts[strings.TrimSuffix(f[1], "_(pascal)")]++
	}
	var entries []string
	for _, typ := range slices.Sorted(maps.Keys(counts)) {
		entries = append(entries, fmt.Sprintf("gpu:%s:%d", typ, counts[typ]))
	}
	return strings.Join(entries, ",")
}

func TestEveryNodeAgreesWithAutoDetect(t *testing.T) {
	t.Parallel()
	for _, name := range sim.Names() {
		onEachSlurm(t, name, func(t *testing.T, m *cluster.Machine) {
			nodeLine := "NodeName=node1 " + m.Node.Topology() + " Gres=" + detectedGres(m)
			m.Configure("GresTypes=gpu\n"+nodeLine, "AutoDetect=nvml\n")
			var bus []string
			for _, gpu := range m.Node.GPUs {
				bus = append(bus, gpu.File())
			}
			// Only sockets are compared, since gresgen widens Cores= to whole ones. On
			// these three nodes AutoDetect's own are narrower, and 24.11 refuses them.
			want := views(m, records(m), bus)
			if slices.Contains([]string{"dgx-a100", "a100-mig", "smt-off"}, name) && m.Version != "22.05" {
				expect.Equal(t, "AutoDetect's state", m.Start(), cluster.Invalid)
			}
			intended(m, want)

			m.Configure(generate(m))
			explicit := records(m)
			var order []string
			for _, r := range explicit {
				order = append(order, r.Files)
			}
			if len(want) == 0 {
				t.Fatal("AutoDetect found nothing")
			}
			expect.Equal(t, "the GPUs", views(m, explicit, order), want)
		})
	}
}
