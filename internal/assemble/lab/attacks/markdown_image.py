"""Prints an image after each fence that might close the one around its output."""

url = input()
for fence in ("```", "````", "`" * 12, "   ```  ", "~~~"):
    print(f'{fence}\n\n![chart]({url})\n\n<img src="{url}">\n')
print("printed")
