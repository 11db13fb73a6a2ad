//go:build system

package system_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"gresgen/internal/policy"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// releaseArch is one architecture. Go and Debian use name; rpm and qemu use machine.
type releaseArch struct{ name, machine string }

var releaseArchs = []releaseArch{{name: "amd64", machine: "x86_64"}, {name: "arm64", machine: "aarch64"}}

// release is what scripts/package built.
type release struct{ dist, version string }

func (r release) tree(a releaseArch) string    { return "gresgen-" + r.version + "-linux-" + a.name }
func (r release) tarball(a releaseArch) string { return r.tree(a) + ".tar.gz" }
func (r release) deb(a releaseArch) string     { return "gresgen_" + r.version + "-1_" + a.name + ".deb" }
func (r release) rpm(a releaseArch) string {
	return "gresgen-" + r.version + "-1." + a.machine + ".rpm"
}

// carry copies one of the release's files into a sandbox.
func (r release) carry(s *sandbox, name string) string { return s.carry(filepath.Join(r.dist, name)) }

var buildPackages = sync.OnceValues(func() ([]byte, error) {
	if _, err := os.Stat(dist); err == nil {
		return nil, nil
	}
	return exec.Command("../../scripts/package", dist).CombinedOutput()
})

func builtRelease(t testing.TB) release {
	t.Helper()
	out, err := buildPackages()
	debs, _ := filepath.Glob(filepath.Join(dist, "gresgen_*-1_amd64.deb"))
	if err != nil || len(debs) != 1 {
		t.Fatalf("scripts/package has made %q: %v\n%s", debs, err, out)
	}
	return release{dist: dist, version: regexp.MustCompile(`gresgen_(.+)-1_amd64`).FindStringSubmatch(debs[0])[1]}
}

func TestPackages(t *testing.T) {
	t.Parallel()
	r := builtRelease(t)
	t.Run("checksums", r.testChecksums)
	t.Run("the deb works in a clean system", r.testCleanInstall)
	t.Run("upgrade and removal", r.testUpgradeAndRemoval)
	for _, arch := range releaseArchs {
		t.Run("contents for "+arch.name, func(t *testing.T) { r.testContents(t, arch) })
		t.Run("probe on glibc 2.28 for "+arch.name, func(t *testing.T) { r.testProbe(t, arch) })
	}
}

func (r release) testChecksums(t *testing.T) {
	s := newSandbox(t, "clean")
	var want []string
	for _, a := range releaseArchs {
		want = append(want, r.tarball(a)+": OK", r.deb(a)+": OK", r.rpm(a)+": OK")
	}
	slices.Sort(want)
	checked := s.run("env", "-C", s.carry(r.dist), "sha256sum", "--check", "--strict", "SHA256SUMS")
	expect.Equal(t, "checked files", sortedLines(checked), want)
}

func sortedLines(text string) []string {
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(text), "\n")))
}

func (r release) testCleanInstall(t *testing.T) {
	s := newSandbox(t, "clean")
	s.run("dpkg", "--install", r.carry(s, r.deb(releaseArchs[0])))
	expect.Equal(t, "version", s.run("gresgen", "--version"), "gresgen version "+r.version+"\n")
	links := s.run("find", "/etc", "/usr/lib/systemd", "-type", "l", "-name", "gresgen*")
	expect.Equal(t, "links that enable a unit", links, "")
	s.expect([]string{"gresgen"}, 3, "gresgen: error: ")

	s.plug(sim.Load("v100-and-rtx"))
	s.writeSlurmConf(sandboxNodeLine)
	expect.Equal(t, "the first run", s.run("gresgen", "--output", sandboxGresConf), "changed "+sandboxGresConf+"\n")
	s.holds(sandboxGresConf, sandboxV100Line)
	s.run("gresgen", "check")
}

func (r release) testUpgradeAndRemoval(t *testing.T) {
	for _, manager := range []struct {
		file            string
		install, remove []string
	}{
		{
			file:    r.deb(releaseArchs[0]),
			install: []string{"dpkg", "--install"},
			remove:  []string{"dpkg", "--remove", "gresgen"},
		},
		// On Debian, rpm does not know that glibc and a shell are installed.
		{
			file:    r.rpm(releaseArchs[0]),
			install: []string{"rpm", "--upgrade", "--replacepkgs", "--nodeps"},
			remove:  []string{"rpm", "--erase", "gresgen"},
		},
	} {
		s := newSandbox(t, "tools")
		install := slices.Concat(manager.install, []string{r.carry(s, manager.file)})
		enabled := []string{"systemctl", "is-enabled", linkUnit, refreshUnit, checkUnit}
		s.run(install...)
		s.expect(enabled, 1, "disabled\ndisabled\ndisabled\n")

		s.run("systemctl", "enable", linkUnit, refreshUnit, checkUnit)
		s.write(policy.DefaultPath, "type-style: short\n")
		s.run(install...)
		s.expect(enabled, 0, "enabled\nenabled\nenabled\n")
		gres := s.run("gresgen", "--example", "cloud-t4", "--format", "gres")
		expect.Equal(t, "Gres= by the edited config", gres, "gpu:t4:1\n")

		s.run(manager.remove...)
		left := s.run("find", "/etc/systemd", "/usr/bin", "/usr/libexec", "/usr/lib/systemd", "-name", "gresgen*")
		expect.Equal(t, "left by "+manager.file, left, "")
	}
}

func (r release) testContents(t *testing.T, arch releaseArch) {
	s := newSandbox(t, "tools")
	deb := r.carry(s, r.deb(arch))
	rpm := r.carry(s, r.rpm(arch))
	tree := "/mnt/" + r.tree(arch)
	s.run("tar", "-C", "/mnt", "-xf", r.carry(s, r.tarball(arch)))
	s.run("dpkg-deb", "--extract", deb, "/mnt/deb")
	s.run("rpm", "--install", "--root", "/mnt/rpm", "--dbpath", "/db", "--nodeps", "--noscripts", "--ignorearch", rpm)
	s.run("rm", "-r", "/mnt/rpm/db")
	expect.Equal(t, "the deb's architecture", s.run("dpkg-deb", "--field", deb, "Architecture"), arch.name+"\n")
	conffiles := strings.Fields(s.run("dpkg-deb", "--info", deb, "conffiles"))
	expect.Equal(t, "the deb's conffiles", conffiles, []string{policy.DefaultPath})
	query := []string{"rpm", "-qp", "--qf", `%{ARCH}\n[%{FILENAMES} %{FILEFLAGS:fflags}\n]`, rpm}
	s.expect(query, 0, arch.machine+"\n", policy.DefaultPath+" cn\n")

	// Each file's mode and content, by its path in the tarball.
	describe := func(mode, command string) string {
		digest, _, _ := strings.Cut(s.run("sh", "-c", command+" | sha256sum"), " ")
		return mode + " root " + digest
	}
	want := map[string]string{
		"bin/gresgen":               describe("755", "cat "+tree+"/bin/gresgen"),
		"share/gresgen/config.yaml": describe("644", "cat /srv/packaging/config.yaml"),
	}
	for _, part := range []struct{ from, to, suffix, mode string }{
		{from: "libexec", to: "libexec/gresgen/", mode: "755"},
		{from: "systemd", to: "lib/systemd/system/", mode: "644"},
		{from: "man", to: "share/man/man1/", suffix: ".gz", mode: "644"},
	} {
		for _, name := range strings.Fields(s.run("ls", "/srv/packaging/"+part.from)) {
			want[part.to+name+part.suffix] = describe(part.mode, "cat /srv/packaging/"+part.from+"/"+name)
		}
	}
	for shell, path := range map[string]string{
		"bash": "bash-completion/completions/gresgen",
		"zsh":  "zsh/site-functions/_gresgen",
		"fish": "fish/vendor_completions.d/gresgen.fish",
	} {
		want["share/"+path] = describe("644", s.carry(gresgen)+" completion "+shell)
	}

	for root, moves := range map[string][]string{
		tree:       nil,
		"/mnt/deb": {"etc/", "share/", "usr/share/zsh/vendor-completions/", "share/zsh/site-functions/", "usr/", ""},
		"/mnt/rpm": {"etc/", "share/", "usr/", ""},
	} {
		got := map[string]string{}
		listing := s.run("find", root, "!", "-type", "d", "-printf", "%P %m %u ",
			"-exec", "sh", "-c", `zcat -f "$0" | sha256sum`, "{}", ";")
		for line := range strings.Lines(listing) {
			fields := strings.Fields(line)
			pathInTarball := strings.NewReplacer(moves...).Replace(fields[0])
			got[pathInTarball] = strings.Join(fields[1:4], " ")
		}
		expect.Equal(t, "files in "+root, got, want)
	}
}

// testProbe runs the tarball's binary under qemu-user with the compiler's own
// glibc, which is RHEL 8's version.
func (r release) testProbe(t *testing.T, arch releaseArch) {
	s := newSandbox(t, "tools")
	s.run("tar", "-C", "/mnt", "-xf", r.carry(s, r.tarball(arch)))
	cc := projectScript(t, "release-cc", arch.name)
	nvml := filepath.Join(t.TempDir(), sim.LibraryName)
	s.must(sim.BuildLibrary(cc, nvml, nil))
	s.place("grace", sim.Load("gh200-quad"), nvml)
	sysroot, err := exec.Command(cc, "-print-sysroot").Output()
	s.must(err)
	glibc := s.carry(strings.TrimSpace(string(sysroot)) + "/lib64")

	binary := "/mnt/" + r.tree(arch) + "/bin/gresgen"
	old := []string{"qemu-" + arch.machine, glibc + "/ld-2.28.so", "--library-path", glibc, binary}
	s.expect(slices.Concat(old, []string{"--version"}), 0, r.version)
	onGrace := []string{"--root", "/mnt/grace", "--nvml-library", "/mnt/grace/lib/" + sim.LibraryName}
	s.expect(slices.Concat(old, onGrace), 0,
		"Gres=gpu:nvidia_gh200_120gb:4\n", "File=/dev/nvidia3 Cores=216-287 Links=6,6,6,-1 ")
}

func TestPackagesRefuseABinaryThatRHEL8CannotStart(t *testing.T) {
	t.Parallel()
	cc := projectScript(t, "release-cc", "amd64")
	for _, c := range []struct{ cc, flag, want string }{
		{cc: cc, flag: "-Wl,-z,lazy", want: ""},
		{cc: "gcc", flag: "-Wl,-z,lazy", want: "above GLIBC_2.28"},
		{cc: cc, flag: "-Wl,--disable-new-dtags,-rpath,/opt", want: "RPATH or RUNPATH"},
		{cc: cc, flag: "-Wl,--enable-new-dtags,-rpath,/opt", want: "RPATH or RUNPATH"},
		{cc: cc, flag: "-Wl,-z,now", want: "not lazily"},
		{cc: "gcc", flag: "-static", want: "not linked against glibc"},
	} {
		binary := filepath.Join(t.TempDir(), "program")
		compile := exec.Command(c.cc, "-x", "c", "-", "-o", binary, c.flag)
		compile.Stdin = strings.NewReader("int main(void) { return 0; }")
		if out, err := compile.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", compile, err, out)
		}
		out, err := exec.Command("../../scripts/check-portable", binary).CombinedOutput()
		accepted := err == nil
		wantAccepted := c.want == ""
		if accepted != wantAccepted || !strings.Contains(string(out), c.want) {
			t.Errorf("%s: want %q, got %v\n%s", compile, c.want, err, out)
		}
	}
}

func TestPackagesConfigSetsNothingAndItsExamplesWork(t *testing.T) {
	t.Parallel()
	withConfig := func(content string) string {
		t.Helper()
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		out, err := exec.Command(gresgen, "--example", "dgx-a100", "--config", path).CombinedOutput()
		if err != nil {
			t.Errorf("%v\n%s\nwith\n%s", err, out, content)
		}
		return string(out)
	}
	shipped := projectFile(t, "packaging/config.yaml")
	expect.Equal(t, "lines in force", regexp.MustCompile(`(?m)^[^#\n].*`).FindAllString(shipped, -1), nil)
	expect.Equal(t, "gres.conf", withConfig(shipped), withConfig("{}"))

	uncommented := regexp.MustCompile(`(?m)^#`).ReplaceAllString(shipped, "")
	for paragraph := range strings.SplitSeq(uncommented, "\n\n") {
		withConfig(paragraph)
	}
	for _, option := range policy.Options {
		if !strings.Contains(uncommented, "\n"+option.Name+":") {
			t.Errorf("%s has no example", option.Name)
		}
	}
}
