<main>
<!-- Tells wvWare what to print around a document's text: marks between U+FDD0 and
     U+FDD1, which Unicode keeps out of text. With no charentity, the text itself is
     printed as it is. doc.go reads the result. -->
<document><begin></begin><end>&#xFDD0;end&#xFDD1;</end></document>
<section><begin></begin><end></end></section>
<comment><begin></begin><end>&#xFDD0;comment&#xFDD1;</end></comment>

<numbering>
<Arabic>decimal</Arabic>
<UpperRoman>upperRoman</UpperRoman>
<LowerRoman>lowerRoman</LowerRoman>
<UpperCaseN>upperLetter</UpperCaseN>
<LowerCaseN>lowerLetter</LowerCaseN>
</numbering>
<olist><begin>&#xFDD0;list numbered&#xFDD1;</begin><end>&#xFDD0;/list&#xFDD1;</end></olist>
<ulist><begin>&#xFDD0;list&#xFDD1;</begin><end>&#xFDD0;/list&#xFDD1;</end></ulist>
<entry><begin>&#xFDD0;item <start/> <nfc/>&#xFDD1;</begin><end></end></entry>

<tableoverrides><VertMergedCells>0</VertMergedCells></tableoverrides>
<table><begin></begin><end>&#xFDD0;/table&#xFDD1;</end></table>
<row><begin>&#xFDD0;row&#xFDD1;</begin><end></end></row>
<cell><begin>&#xFDD0;cell <colspan/> <rowspan/>&#xFDD1;</begin><end></end></cell>

<paragraph>
<begin><table.end/><table.begin/><row.begin/><cell.begin/><olist.end/><olist.begin/><ulist.end/><ulist.begin/><entry.begin/><text.begin/></begin>
<end><text.end/><entry.end/><olist.end/><ulist.end/><cell.end/><row.end/></end>
</paragraph>

<strike><begin> struck</begin><end></end></strike>
<dstrike><begin> struck</begin><end></end></dstrike>
<super><begin> ^</begin><end></end></super>
<sub><begin> _</begin><end></end></sub>
<vanish><begin> hidden</begin><end></end></vanish>
<RMarkDel><begin> deleted</begin><end></end></RMarkDel>
<RMark><begin> inserted</begin><end></end></RMark>

<style name="Normal">
<character>
<begin>&#xFDD0;run <strike.begin/> <dstrike.begin/> <super.begin/> <sub.begin/> <vanish.begin/> <RMarkDel.begin/> <RMark.begin/>&#xFDD1;</begin>
<end><strike.end/><dstrike.end/><super.end/><sub.end/><vanish.end/><RMarkDel.end/><RMark.end/></end>
</character>
<text><begin>&#xFDD0;paragraph <stylename/>&#xFDD1;</begin><end>&#xFDD0;/paragraph&#xFDD1;</end></text>
</style>
</main>
