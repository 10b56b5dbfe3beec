package roots

import (
	"testing"

	"cofferdam/internal/base/denylist"
)

func TestTheListsKnowAMacAndWindows(t *testing.T) {
	const mac, windows = "/Users/me/", "/mnt/c/Users/me/"
	denied, err := compileRules(Config{}, "")
	if err != nil {
		t.Fatal(err)
	}
	allowed, _ := compileRules(Config{Allow: []string{"*"}}, "")
	for path, want := range map[string]bool{
		mac + "Library/Keychains/login.keychain-db":                                                 true,
		mac + "Library/Application Support/Google/Chrome/Default/Login Data":                        true,
		windows + "AppData/Roaming/Microsoft/Protect/S-1-5-21/key":                                  true,
		windows + "AppData/Roaming/GitHub CLI/hosts.yml":                                            true,
		windows + "AppData/Roaming/Microsoft/Windows/PowerShell/PSReadLine/ConsoleHost_history.txt": true,
		windows + "ntuser.dat.LOG1":                                                                 true,
		mac + "game/Library/ShaderCache/a.bin":                                                      false,
		windows + "AppData/Local/Temp/report.csv":                                                   false,
	} {
		if got := denied.judge(path).DeniedBy; (got != "") != want || allowed.judge(path).DeniedBy != "" {
			t.Errorf("%s is denied by %q", path, got)
		}
	}
	for path, want := range map[string]bool{
		mac + "Library/LaunchAgents":                                              true,
		mac + "Library/Application Support/Code":                                  true,
		windows + "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup": true,
		windows + "Documents/PowerShell/Microsoft.PowerShell_profile.ps1":         true,
		windows + "app/build.ps1":                                                 false,
	} {
		if _, got := denylist.Match(selfRunning(), denylist.Fold(path)); got != want {
			t.Errorf("%s runs by itself: %v", path, got)
		}
	}
}
