package winpath

import (
	"path"
	"strings"
	"testing"
)

func sample(t testing.TB) Mounts {
	mounts, err := ParseMounts([]string{`C:=/mnt/c`, `d:\Data, a=b\=/data/`, `D:/Data, a=b/In=/inner`, `\\nas\team=/mnt/team`, `\\wsl$\Ubuntu\home=/home`})
	if err != nil {
		t.Fatal(err)
	}
	return mounts
}

func TestFind(t *testing.T) {
	for text, want := range map[string]string{
		`C:\Users\Zoë\a b.txt`: "/mnt/c/Users/Zoë/a b.txt", `c:/Users\\me/./a`: "/mnt/c/Users/me/a", `C:`: "/mnt/c", `/c:/a`: "/mnt/c/a",
		`\\?\C:\a`: "/mnt/c/a", `C:\a\..\..\..\etc`: "/mnt/c/etc",
		`D:\DATA, A=B\x`: "/data/x", `D:\Data, a=b\in\x`: "/inner/x", `D:\Data, a=bc`: "", `D:\Data, a=b\..\x`: "", `D:\`: "",
		`\\NAS\Team\a`: "/mnt/team/a", `//nas/team`: "/mnt/team", `\\?\unc\nas\team\a`: "/mnt/team/a", `\\nas\team\..\hr`: "/mnt/team/hr", `\\nas\hr`: "", `\\nas`: "",
		`\\wsl.localhost\ubuntu\home\me`: "/home/me", `\\WSL$\Ubuntu\home`: "/home", `\\wsl$\Ubuntu\HOME`: "", `\\wsl$\Debian\home`: "",
		`E:\a`: "", `C:a`: "", `\a`: "", `a\b`: "", `/mnt/c`: "", `\\.\C:\a`: "", ``: "",
	} {
		p, _ := Parse(text)
		if got, ok := sample(t).Find(p); got != want || ok != (want != "") {
			t.Errorf("%s is at %q, %v; want %q", text, got, ok, want)
		}
	}
}

func TestAMountThatIsUnclearIsRefused(t *testing.T) {
	for _, texts := range [][]string{{"C:"}, {"C:=mnt"}, {"/Users=/mnt"}, {`\\nas=/mnt`}, {""}, {"C:=/a", `c:\=/b`}} {
		if _, err := ParseMounts(texts); err == nil {
			t.Errorf("%q was taken", texts)
		}
	}
	for _, m := range sample(t) {
		if again, err := ParseMounts([]string{m.String(), m.String()}); err != nil || again[0].String() != m.String() {
			t.Errorf("%s is read back as %v, %v", m, again, err)
		}
	}
}

func FuzzAPathStaysUnderItsMount(f *testing.F) {
	f.Add(`a\..\..\b`)
	f.Add(`/../ ..\.`)
	mounts := sample(f)
	f.Fuzz(func(t *testing.T, rest string) {
		p, _ := Parse(`C:\` + rest)
		if got, _ := mounts.Find(p); got != path.Clean(got) || !strings.HasPrefix(got+"/", "/mnt/c/") {
			t.Errorf("%q leads to %q", rest, got)
		}
	})
}
