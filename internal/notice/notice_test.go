package notice_test

import (
	"fmt"
	"testing"

	"gresgen/internal/notice"
	"gresgen/internal/testkit/expect"
)

func TestANoticeAboutManyNodesComesOnceAndOnOneLine(t *testing.T) {
	var list notice.List
	for _, node := range []string{"n2", "n1", "n1"} {
		list.Warn(node, "it is\nlost", "reboot")
	}
	list.Hint("", "all is well", "")
	for withNodes, want := range map[bool]string{
		true:  "[n[1-2]: it is?lost; reboot all is well]",
		false: "[it is?lost; reboot all is well]",
	} {
		if got := fmt.Sprint(list.All(withNodes)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyNoticesOfOneSeverityAreCounted(t *testing.T) {
	notices := []notice.Notice{{Severity: notice.Error}, {Severity: notice.Note}, {Severity: notice.Error}}
	expect.Equal(t, "the errors", notice.Count(notices, notice.Error), 2)
}
