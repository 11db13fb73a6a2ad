package edit_test

import (
	"strings"
	"testing"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
	"gresgen/internal/testkit/expect"
)

func editGresConf(t *testing.T, settings, gresConf string) (*edit.Editor, *edit.GresLines, []*slurm.GresLine) {
	t.Helper()
	files := slurm.Files{
		"slurm.conf":  settings + "GresTypes=gpu\nNodeName=n[1-3] Gres=gpu:1\n",
		"gres.conf":   gresConf,
		"cgroup.conf": "",
	}
	site, err := slurm.Load(files, "slurm.conf", "", slurm.Newest)
	if err != nil {
		t.Fatal(err)
	}
	editor := edit.New(files)
	return editor, editor.GresLines(site), site.Gres.Lines
}

func expectGresConf(t *testing.T, editor *edit.Editor, change *edit.GresLines, want string) {
	t.Helper()
	if err := change.Apply(); err != nil {
		t.Fatal(err)
	}
	const marker = "# gresgen: these lines name their nodes only while the nodes differ\n"
	expect.Equal(t, "gres.conf", strings.TrimSuffix(editor.Content("gres.conf"), marker), want)
}

func dropping(node string, lines ...*slurm.GresLine) edit.NodeChange {
	return edit.NodeChange{Node: node, Revision: edit.Revision{Drop: lines}}
}

func adding(node string, line edit.Text) edit.NodeChange {
	return edit.NodeChange{Node: node, Revision: edit.Revision{Add: []edit.NewLine{{Text: line}}}}
}

func TestALineThatOneNodeLeavesStaysForTheOthers(t *testing.T) {
	for _, old := range []string{"NodeName=n[1-3] ", ""} {
		editor, change, lines := editGresConf(t, "", old+"Name=gpu  File=/dev/nvidia0 # ours\n")
		change.Change(dropping("n2", lines[0]))
		expectGresConf(t, editor, change, "NodeName=n[1,3] Name=gpu  File=/dev/nvidia0 # ours\n")
	}
}

func TestALineThatEveryNodeLeavesKeepsOnlyAnAdminsComment(t *testing.T) {
	editor, change, lines := editGresConf(t, "",
		"NodeName=n1 Name=gpu File=/dev/nvidia0 # ours\nNodeName=n1 Name=gpu File=/dev/nvidia1 # 0000:3b:00.0\n")
	change.Change(dropping("n1", lines...))
	expectGresConf(t, editor, change, "# ours\n")
}

func TestNodesThatGetTheSameLinesShareThem(t *testing.T) {
	editor, change, _ := editGresConf(t, "", "")
	change.Change(adding("n1", "Name=gpu File=/dev/nvidia0"))
	change.Change(adding("n2", "Name=gpu File=/dev/nvidia1"))
	change.Change(adding("n3", "Name=gpu File=/dev/nvidia0"))
	expectGresConf(t, editor, change,
		"NodeName=n[1,3] Name=gpu File=/dev/nvidia0\nNodeName=n2 Name=gpu File=/dev/nvidia1\n")
}

func TestALineThatDynamicNodesMayUseIsNotNarrowed(t *testing.T) {
	_, change, lines := editGresConf(t, "MaxNodeCount=9\n", "Name=gpu File=/dev/nvidia0\n")
	change.Change(dropping("n1", lines[0]))
	if err := change.Apply(); err == nil || !strings.Contains(err.Error(), "gres.conf:1: this line has no NodeName=") {
		t.Errorf("got %v", err)
	}
}

func TestALineThatNoNodeLeavesOrJoinsKeepsItsList(t *testing.T) {
	const others = "NodeName=n2,n3 Name=gpu File=/dev/nvidia0\n"
	editor, change, lines := editGresConf(t, "", others+"NodeName=n1 Name=gpu File=/dev/nvidia1\n")
	change.Change(dropping("n1", lines[1]))
	expectGresConf(t, editor, change, others)
}

func TestLinesWithoutNodeNameGetOneWhenANodeAddsALineAmongThem(t *testing.T) {
	editor, change, lines := editGresConf(t, "", "Name=gpu File=/dev/nvidia1\n")
	added := edit.NewLine{Place: edit.Place{Line: lines[0], Before: true}, Text: "Name=gpu File=/dev/nvidia0"}
	change.Change(edit.NodeChange{Node: "n1", Revision: edit.Revision{Add: []edit.NewLine{added}}})
	expectGresConf(t, editor, change,
		"NodeName=n1 Name=gpu File=/dev/nvidia0\nNodeName=n[1-3] Name=gpu File=/dev/nvidia1\n")
}

func TestAnAutoDetectThatSlurmIgnoresIsNotWokenByANodeName(t *testing.T) {
	const line = "Name=gpu AutoDetect=nvml File=/dev/nvidia"
	editor, change, lines := editGresConf(t, "", line+"0\n")
	moved := edit.NewLine{Place: edit.Place{Line: lines[0]}, Text: line + "1", Replaces: lines[0]}
	change.Change(edit.NodeChange{Node: "n1", Revision: edit.Revision{Drop: lines, Add: []edit.NewLine{moved}}})
	expectGresConf(t, editor, change,
		"NodeName=n1 Name=gpu File=/dev/nvidia1\nNodeName=n[2-3] Name=gpu File=/dev/nvidia0\n")
}

func TestANodeDoesNotJoinALineThatWouldGiveItAnotherDetector(t *testing.T) {
	const theirs = "NodeName=n2 AutoDetect=nvml Name=gpu File=/dev/nvidia0\n"
	editor, change, lines := editGresConf(t, "", theirs)
	change.Change(edit.NodeChange{Node: "n1", Revision: edit.Share(slurm.Files{"gres.conf": theirs}, nil, lines), Detector: "off"})
	expectGresConf(t, editor, change, "NodeName=n1 Name=gpu File=/dev/nvidia0\n"+theirs)
}

func TestNodesShareEachNewLineThatIsTheSame(t *testing.T) {
	editor, change, _ := editGresConf(t, "", "")
	for _, node := range []string{"n1", "n2"} {
		added := []edit.NewLine{{Text: "Name=gpu File=/dev/nvidia0"}, {Text: "Name=gpu File=/dev/nvidia1"}}
		change.Change(edit.NodeChange{Node: node, Revision: edit.Revision{Add: added}})
	}
	change.Change(adding("n3", "Name=gpu File=/dev/nvidia0"))
	expectGresConf(t, editor, change,
		"NodeName=n[1-3] Name=gpu File=/dev/nvidia0\nNodeName=n[1-2] Name=gpu File=/dev/nvidia1\n")
}

func TestAFirstKeyGoesWithTheSpaceAfterIt(t *testing.T) {
	if got := edit.Text("  AutoDetect=off Name=gpu").Without("AutoDetect"); got != "  Name=gpu" {
		t.Errorf("got %q", got)
	}
}

func TestNodesThatNeedTheSameLinesInOtherOrdersEachKeepTheirOwn(t *testing.T) {
	editor, change, _ := editGresConf(t, "", "")
	first := edit.NewLine{Text: "Name=gpu File=/dev/nvidia0"}
	second := edit.NewLine{Text: "Name=gpu File=/dev/nvidia1"}
	change.Change(edit.NodeChange{Node: "n1", Revision: edit.Revision{Add: []edit.NewLine{first, second}}})
	change.Change(edit.NodeChange{Node: "n2", Revision: edit.Revision{Add: []edit.NewLine{second, first}}})
	expectGresConf(t, editor, change, "NodeName=n1 Name=gpu File=/dev/nvidia0\n"+
		"NodeName=n[1-2] Name=gpu File=/dev/nvidia1\nNodeName=n2 Name=gpu File=/dev/nvidia0\n")
}
