#!/bin/sh
# Fills the caches that a box could not keep, since its root is read-only.
set -eu
umask 022

command -v python3 >/dev/null || exit 0

# Neither apt.sh nor most images made for containers compile their modules. A file
# that does not compile is no reason to give up.
python3 -m compileall -qq -j0 -x /tests/ "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')" /usr/lib/python3/dist-packages || true

if python3 -c 'import matplotlib' 2>/dev/null; then
	package=$(python3 -c 'import matplotlib; print(matplotlib.__path__[0])')
	if grep -q _find_fonts_by_props "$package/font_manager.py" && grep -q _preprocess_math "$package/text.py" &&
		! grep -q cofferdam_fonts "$package/text.py"; then
		cp /run/build/cofferdam_fonts.py "$package/"
		printf '\nfrom . import cofferdam_fonts\ncofferdam_fonts.add_fallbacks(Text)\n' >>"$package/text.py"
	fi
	rm -rf /var/cache/matplotlib
	MPLCONFIGDIR=/var/cache/matplotlib python3 -c 'import matplotlib.text'
	chmod -R a+rX /var/cache/matplotlib
fi
