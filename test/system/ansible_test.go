//go:build system

package system_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"gresgen/generator"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

func ansiblePlaybook(name string, args ...string) []string {
	return append([]string{"ansible-playbook", "-i", "/mnt/hosts", "/srv/examples/ansible/" + name}, args...)
}

const ansibleLocal = "[all:vars]\nansible_connection=local\nansible_pipelining=true\n" +
	"ansible_python_interpreter=/usr/bin/python3\n"

func newAnsibleNode(t *testing.T) *sandbox {
	t.Helper()
	s := newGPUSandbox(t)
	s.write("/mnt/hosts", "[gpu]\nnode1\n"+ansibleLocal)
	return s
}

func TestAnsibleRoleChangesTheFileOnceAndKeepsItWhenTheDriverBreaks(t *testing.T) {
	t.Parallel()
	s := newAnsibleNode(t)
	play := ansiblePlaybook("node.yml")
	dryRun := ansiblePlaybook("node.yml", "--check")

	s.expect(dryRun, 0, "+"+sandboxV100Line, "changed: [node1]")
	expect.Equal(t, "files after check mode", s.run("ls", "-A", "/etc/slurm"), "cgroup.conf\nslurm.conf\n")
	expect.Equal(t, "restarts after check mode", s.applied(), 0)

	s.expect(play, 0)
	s.holds(sandboxGresConf, sandboxV100Line)
	expect.Equal(t, "restarts after the first run", s.applied(), 1)
	written := s.read(sandboxGresConf)

	s.expect(play, 0, "changed=0")
	s.expect(dryRun, 0, "changed=0")

	s.plug(withBrokenDriver(withSwappedMinors()))
	s.expect(play, 2, `"rc": 3`, "failed=1")
	s.expect(dryRun, 2, `"rc": 3`, "failed=1")

	fewer := sim.Load("v100-and-rtx")
	fewer.GPUs = fewer.GPUs[:2]
	s.plug(fewer)
	s.expect(play, 2, `"rc": 4`, "failed=1")
	expect.Equal(t, "gres.conf", s.read(sandboxGresConf), written)
	expect.Equal(t, "restarts in the end", s.applied(), 1)
}

func TestAnsibleRoleRestartsSlurmdOnlyOnceTheCheckPasses(t *testing.T) {
	t.Parallel()
	s := newAnsibleNode(t)
	s.writeSlurmConf(strings.Replace(sandboxNodeLine, "6000:2", "6000:3", 1))
	s.loseDeviceFile()
	play := ansiblePlaybook("node.yml", "--force-handlers", "-e", "gresgen_create_devices=true")
	s.expect(play, 2, `"rc": 1`, "quadro_rtx_6000")
	s.holds(sandboxGresConf, "File=/dev/nvidia1 ")
	expect.Equal(t, "restarts after a failed check", s.applied(), 0)

	s.writeSlurmConf(sandboxNodeLine)
	s.expect(play, 0)
	expect.Equal(t, "restarts once slurm.conf is fixed", s.applied(), 1)
}

func TestAHostWithoutScontrolFailsAndKeepsItsFiles(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	s.write("/mnt/hosts", "[gpu]\nnode1\n[controller]\nnode1\n"+ansibleLocal)
	s.run("rm", "/usr/bin/scontrol")
	s.expect(ansiblePlaybook("node.yml"), 2, "put scontrol on the PATH")
	s.expect(ansiblePlaybook("fleet.yml"), 2, "scontrol")
	s.expect(puppetApply(puppetSlurmd+"include gresgen"), puppetFailed, "put scontrol on the PATH")
	expect.Equal(t, "the file and the restarts", s.read(sandboxGresConf)+s.read("/mnt/applied"), "")
}

func TestAnsibleReadsTheLocalFact(t *testing.T) {
	t.Parallel()
	s := newAnsibleNode(t)
	s.expect(ansiblePlaybook("node.yml", "-e", "gresgen_fact=true"), 0)
	gather := []string{
		"ansible", "-i", "/mnt/hosts", "node1",
		"-m", "setup", "-a", "gather_subset=!all,!min,local", "--tree", "/mnt/facts",
	}
	s.run(gather...)
	var gathered struct {
		Facts struct {
			Local struct{ Gresgen generator.Plan } `json:"ansible_local"`
		} `json:"ansible_facts"`
	}
	s.must(json.Unmarshal([]byte(s.read("/mnt/facts/node1")), &gathered))
	checkPlanFact(t, gathered.Facts.Local.Gresgen)

	s.plug(withBrokenDriver(sim.Load("v100-and-rtx")))
	s.expect(gather, 0, `"gresgen": "Failure executing fact script`)
}

// checkPlanFact checks the fact of a simulated v100-and-rtx.
func checkPlanFact(t *testing.T, plan generator.Plan) {
	t.Helper()
	if len(plan.Nodes) != 1 || len(plan.Groups) != 1 {
		t.Fatalf("the fact is not one node's plan: %+v", plan)
	}
	expect.Equal(t, "Gres=", plan.Nodes[0].Gres, sandboxGres)
	var memory []int
	for _, device := range plan.Groups[0].Devices {
		memory = append(memory, device.MemoryGiB)
	}
	expect.Equal(t, "GiB of each GPU", memory, []int{32, 24, 24})
}

// ansibleGPUVars lets each host in the group gpu find what placeHost wrote for it.
const ansibleGPUVars = "[gpu:vars]\n" +
	`gresgen_source_args=["--root", "/mnt/{{ inventory_hostname }}", ` +
	`"--nvml-library", "/mnt/{{ inventory_hostname }}/lib/libnvidia-ml.so.1"]`

// placeHost writes a simulated node to /mnt/HOST.
func placeHost(s *sandbox, host string, node *sim.Node) {
	s.t.Helper()
	node.Host = host
	s.place(host, node, library)
}

// scontrolThatOnlyReconfigures fails at all else, so verify finds no controller. provisioned_test.go has a real one.
const scontrolThatOnlyReconfigures = "#!/bin/sh\n[ \"$*\" = reconfigure ] && echo scontrol >>/mnt/applied\n"

func TestAnsibleFleetKeepsANodesLastGoodInventory(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	hosts := func(lines string) {
		s.write("/mnt/hosts", "[controller]\nhead\n[gpu]\n"+lines+"\n"+ansibleLocal+ansibleGPUVars)
	}
	hosts("gpu[1:3]")
	for _, host := range []string{"gpu1", "gpu2", "gpu3"} {
		placeHost(s, host, sim.Load("v100-and-rtx"))
	}
	s.writeSlurmConf(strings.Replace(sandboxNodeLine, "node1", "gpu[1-3]", 1))
	s.write("/usr/bin/scontrol", scontrolThatOnlyReconfigures)
	play := ansiblePlaybook("fleet.yml")
	dryRun := ansiblePlaybook("fleet.yml", "--check")
	const saved = "/var/lib/gresgen/inventories"

	s.expect(dryRun, 0)
	s.run("test", "!", "-e", saved, "-a", "!", "-e", sandboxGresConf)

	s.expect(play, 0)
	s.holds(sandboxGresConf, "NodeName=gpu[1-3] "+sandboxV100Line)
	expect.Equal(t, "what applied the file", s.read("/mnt/applied"), "scontrol\n")
	expect.Equal(t, "hosts unchanged by the second run", strings.Count(s.run(play...), "changed=0"), 4)

	// gpu1 changes, gpu2 breaks, gpu3 cannot be reached, and gpu4 has never worked.
	good := s.run("cat", saved+"/gpu2.json", saved+"/gpu3.json")
	placeHost(s, "gpu1", withSwappedMinors())
	placeHost(s, "gpu2", withBrokenDriver(withSwappedMinors()))
	placeHost(s, "gpu4", withBrokenDriver(sim.Load("v100-and-rtx")))
	hosts("gpu1\ngpu2\ngpu3 ansible_connection=ssh ansible_host=127.0.0.1\ngpu4")
	s.write("/usr/bin/ssh", "#!/bin/sh\necho 'Connection refused' >&2\nexit 255\n")
	s.expect(play, 2,
		"gpu2 keeps its last good inventory: gresgen: error: ",
		"gpu3 keeps its last good inventory: ",
		"gpu4 has no good inventory yet")
	expect.Equal(t, "saved inventories", s.run("ls", saved), "gpu1.json\ngpu2.json\ngpu3.json\n")
	expect.Equal(t, "the failed nodes' inventories", s.run("cat", saved+"/gpu2.json", saved+"/gpu3.json"), good)
	s.holds(sandboxGresConf, "NodeName=gpu[2-3] "+sandboxV100Line)
	s.holds(sandboxGresConf, "NodeName=gpu1 Name=gpu Type=tesla_v100-pcie-32gb File=/dev/nvidia2 ")
	expect.Equal(t, "reconfigurations", s.applied(), 2)

	// gpu2 loses a GPU, which is offered until the admin says that it is dead.
	const slurmConf = "/etc/slurm/slurm.conf"
	original := s.read(slurmConf)
	lost := sim.Load("v100-and-rtx")
	lost.GPUs[1].State = sim.Lost
	placeHost(s, "gpu2", lost)
	hosts("gpu2")
	s.expect(play, 0, "gresgen_dead_gpus")
	expect.Equal(t, "slurm.conf with a lost GPU", s.read(slurmConf), original)

	hosts(`gpu2 gresgen_dead_gpus='["0000:3b:00.0"]'`)
	s.expect(play, 0, "scontrol create reservation", "gresgen verify")
	s.holds(sandboxGresConf, "NodeName=gpu2 Name=excluded File=/dev/nvidia1 ")
	s.holds(slurmConf, "gpu:quadro_rtx_6000:1,excluded:1\nNodeName=gpu3 ")

	placeHost(s, "gpu2", sim.Load("v100-and-rtx"))
	hosts(`gpu2 gresgen_repaired_gpus='["0000:3b:00.0"]'`)
	s.expect(play, 0)
	expect.Equal(t, "slurm.conf in the end", s.read(slurmConf), strings.Replace(original, "=gpu\n", "=gpu,excluded\n", 1))
	expect.Equal(t, "reconfigurations in the end", s.applied(), 2)
}

const galaxyTemplate = "examples/templates/galaxyproject-slurm.yml.tmpl"

func TestAnsibleLoadsTheGalaxyVariablesWithTextAsText(t *testing.T) {
	t.Parallel()
	s := newAnsibleNode(t)
	for _, host := range []string{"gpu1", "gpu2", "007"} {
		placeHost(s, host, sim.Load("cloud-t4"))
		root := "/mnt/" + host
		probed := s.run("gresgen", "probe", "--root", root, "--nvml-library", root+"/lib/"+sim.LibraryName)
		s.write("/mnt/inventories/"+host+".json", probed)
	}
	s.write("/etc/gresgen/config.yaml", "overrides:\n- {nodes: '007', type: all=yes}\n")
	s.run("mkdir", "/mnt/group_vars")
	s.run("gresgen", "--inventory", "/mnt/inventories",
		"--template", "/srv/"+galaxyTemplate, "--output", "/mnt/group_vars/all.yml")

	// The values stay raw JSON, which shows their types.
	type entry = map[string]json.RawMessage
	var loaded struct {
		Gres  []entry `json:"slurm_gres_config"`
		Nodes []entry `json:"slurm_nodes"`
	}
	hostVars := s.run("ansible-inventory", "-i", "/mnt/hosts", "--host", "node1")
	s.must(json.Unmarshal([]byte(hostVars), &loaded))
	var got []string
	for _, e := range slices.Concat(loaded.Gres, loaded.Nodes) {
		line, err := json.Marshal(e)
		s.must(err)
		got = append(got, string(line))
	}
	expect.Equal(t, "the variables", got, []string{
		`{"AutoDetect":"off","NodeName":"007"}`,
		`{"File":"/dev/nvidia0","Flags":"nvidia_gpu_env","Name":"gpu","NodeName":"007","Type":"yes"}`,
		`{"AutoDetect":"off","NodeName":"gpu[1-2]"}`,
		`{"File":"/dev/nvidia0","Flags":"nvidia_gpu_env","Name":"gpu","NodeName":"gpu[1-2]","Type":"tesla_t4"}`,
		`{"CPUs":4,"CoresPerSocket":2,"Gres":"gpu:yes:1","RealMemory":14336,` +
			`"Sockets":1,"ThreadsPerCore":2,"name":"007"}`,
		`{"CPUs":4,"CoresPerSocket":2,"Gres":"gpu:tesla_t4:1","RealMemory":14336,` +
			`"Sockets":1,"ThreadsPerCore":2,"name":"gpu[1-2]"}`,
	})
}

// galaxyLines formats entries as galaxyproject.slurm does: the node's name, and
// then the other keys in alphabetical order.
func galaxyLines(entries []map[string]string, nameKey string) string {
	var out strings.Builder
	for _, entry := range entries {
		fmt.Fprintf(&out, "NodeName=%s", entry[nameKey])
		for _, key := range slices.Sorted(maps.Keys(entry)) {
			if key != nameKey {
				fmt.Fprintf(&out, " %s=%s", key, entry[key])
			}
		}
		out.WriteString("\n")
	}
	return out.String()
}

func TestAnsibleGalaxyVariablesGiveSlurmTheSameDevices(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig-and-whole", func(t *testing.T, m *cluster.Machine) {
		m.Write("galaxy.tmpl", projectFile(t, galaxyTemplate))
		var vars struct {
			Gres  []map[string]string `yaml:"slurm_gres_config"`
			Nodes []map[string]string `yaml:"slurm_nodes"`
		}
		rendered := m.Run("gresgen", "--attr", "vram=memory", "--template", "/etc/slurm/galaxy.tmpl")
		if err := yaml.Unmarshal([]byte(rendered), &vars); err != nil {
			t.Fatal(err)
		}
		m.MustStart(generate(m, "--attr", "vram=memory"))
		want := records(m)
		m.Stop()
		m.MustStart("GresTypes=gpu,vram\n"+galaxyLines(vars.Nodes, "name"), galaxyLines(vars.Gres, "NodeName"))
		m.Run("gresgen", "check")
		expect.Equal(t, "devices", len(want), len(m.Node.Devices()))
		expect.Equal(t, "slurmd's records", fmt.Sprint(records(m)), fmt.Sprint(want))
	})
}
