package charset

// westernNames are at home in any western text, by way of names and borrowed words.
const westernNames = "àáâãäåæçèéêëìíîïñòóôõöøœùúûüß"

// The letters that each language adds to ASCII.
var (
	western = []alphabet{
		{"äöüß", westernNames},    // German
		{"éèàêç", westernNames},   // French
		{"áéíóñú", westernNames},  // Spanish
		{"ãçáéíóê", westernNames}, // Portuguese
		{"àèéòù", westernNames},   // Italian, Catalan
		{"åäöæø", westernNames},   // Nordic
		{"áéíóúðþæö", "ý"},        // Icelandic
	}
	central = []alphabet{
		{"ąćęłńóśż", "ź"},         // Polish
		{"áčéěířšůýž", "ďňťúó"},   // Czech
		{"áčéíľšťúýž", "äďĺňóôŕ"}, // Slovak
		{"áéíóöőüű", "ú"},         // Hungarian
		{"čćšž", "đ"},             // Croatian, Slovene
		{"ăîşţâ", ""},             // Romanian
	}
	cyrillic = []alphabet{
		{"оеаинтсрвлкмдпуя", "ыьгзбчйхжшюцщэфъё"}, // Russian, Bulgarian
		{"оеаиінтсрвлкмдпуя", "ьгзбчйхжшюцщфїєґўыэјљњћђџ"},
	}
	turkish = []alphabet{{"ıüşçğö", "İâî"}}
	baltic  = []alphabet{{"ąčėįšųūž", "ę"}, {"āēīšūņļ", "čģķž"}}
	greek   = []alphabet{{"αοιετνσςρηπκμάέίό", "υλωγδχθφβξζψήύώϊϋΐ"}}
	hebrew  = []alphabet{{"יוהלארתבמשנםעדקחפכ", "סגטצזןךףץ"}}
	arabic  = []alphabet{{"اليمونرتبةدع", "سفهكقأحجشطصىخإضزثذغءئظآؤپچژگکًٌٍَُِّْ"}}
	thai    = []alphabet{{"านรอกเงมยลวด่้ัีิไท", "ตสะปบคหแพขจชใุูื็โ์ถผซำึศญษธณภฟฉฝฐฎฏฤฮฬฒฆฑๆฯ๊๋"}}
)

// alphabetic lists the single-byte encodings that are guessed. The earlier wins
// a tie, and rarity is how far ahead an encoding must be.
var alphabetic = []struct {
	label     string
	alphabets []alphabet
	rarity    int
}{
	{"windows-1252", western, 0},
	{"windows-1251", cyrillic, 1},
	{"windows-1250", central, 1},
	{"iso-8859-2", central, 1},
	{"windows-1254", turkish, 1},
	{"windows-1257", baltic, 3},
	{"windows-1253", greek, 2},
	{"iso-8859-7", greek, 2},
	{"windows-1255", hebrew, 2},
	{"windows-1256", arabic, 2},
	{"windows-874", thai, 3},
	{"koi8-r", cyrillic, 2},
	{"ibm866", cyrillic, 2},
	{"ibm850", western, 3},
	{"macintosh", western, 3},
}

// eastAsian lists the multi-byte encodings that are guessed.
var eastAsian = []repertoire{
	{label: "gbk", frequent: simplified, first: 0xb0a1, last: 0xd7f9, minTrail: 0xa1},
	{label: "shift_jis", frequent: japanese, kana: true, first: 0x889f, last: 0x9872},
	{label: "euc-kr", frequent: korean, first: 0xb0a1, last: 0xc8fe, minTrail: 0xa1},
	{label: "big5", frequent: traditional, first: 0xa440, last: 0xc67e},
	{label: "euc-jp", frequent: japanese, kana: true, first: 0xb0a1, last: 0xcfd3},
}

// Everyday characters: those of running text, and of tables' headings.
const (
	sharedHan = "的一是不了在人有我他中大上到以要就出也你可生能而子那得于着下自之年作里用道行所然家事成方多法如都同" +
		"起看定天分好小部其些主理心她本前但因只想日者意力它把十民第公此已工使情明性知全三又正外高由很最重物手向" +
		"文相被利二等或新己制身果加月合回特代信表化老世位次度任常先海通教原提立比水名入件字目金市地和名姓号量品"
	simplified = sharedHan + "这个们来为国说时会对过发后种经么学现当没动还进样开从实无与长机关点业将两间问应头体" +
		"产话内给门东员处数据价单称录计设务电编错误选项输"
	traditional = sharedHan + "這個們來為國說時會對過發後種經麼學現當沒動還進樣開從實無與長機關點業將兩間問應頭體" +
		"產話內給門東員處數據價單稱錄計設務電編錯誤選項輸檔號"
	japanese = "日一国会人年大十二本中長出三同時政事自行社見月分議後前民生連五発間対上部東者地合市業内相方四定今回新場" +
		"金員入選立開手力学問高代明実円関決子動京全目表通外最言氏現理調体化田当名数品価格商住所番号売使用指"
	korean = "이다는의에을하고가지로한기서를은사도리자대시어인수들정나일해있아적그부구으전상보것라주과제만게성스장니국" +
		"면소했동원우여경내학연문없계위비화공거마요신회세용무되할관치미개합습됩입파름명금번호"
)
