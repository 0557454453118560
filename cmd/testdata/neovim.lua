-- Edits a stack through Neovim's own client. TestLSPInNeovim writes the files, and reads what is saved.
local patience = 30000

local function await(what, condition)
  assert(vim.wait(patience, condition, 10), "gave up waiting for " .. what .. ": " .. vim.inspect(vim.diagnostic.get()))
end

local function same(got, want)
  assert(vim.deep_equal(got, want), vim.inspect(got) .. " is not " .. vim.inspect(want))
end

local function line(number) return vim.fn.getline(number) end

-- moveTo puts the cursor on some text of a line.
local function moveTo(number, text) vim.api.nvim_win_set_cursor(0, { number, line(number):find(text, 1, true) - 1 }) end

local function encoding() return vim.lsp.get_client_by_id(vim.g.txco).offset_encoding end

local function ask(method)
  local params = vim.lsp.util.make_position_params(0, encoding())
  params.context = { includeDeclaration = true }
  local answer = assert(vim.lsp.buf_request_sync(0, "textDocument/" .. method, params, patience))[vim.g.txco]
  return assert(answer.result, method .. " gave " .. vim.inspect(answer))
end

local function apply(edits) vim.lsp.util.apply_text_edits(edits, vim.api.nvim_get_current_buf(), encoding()) end

vim.o.hidden = true
vim.cmd("edit OPS/shop/_tcp/shop.txcl")
local shop = vim.api.nvim_get_current_buf()

-- The mistake is marked at its bytes, after a character beyond 16 bits, and its quick fix mends it.
await("the mistake", function() return #vim.diagnostic.get(shop) == 1 end)
local mistake = vim.diagnostic.get(shop)[1]
same(line(mistake.lnum + 1):sub(mistake.col + 1, mistake.end_col), "&uper")
moveTo(6, "&uper")
vim.ui.select = function(actions, _, choose) choose(actions[1]) end
vim.lsp.buf.code_action()
await("the fix", function() return #vim.diagnostic.get(shop) == 0 end)

moveTo(6, "&upper")
assert(ask("hover").contents.value:find("in upper case"))
moveTo(6, '"b"')
same(ask("signatureHelp").signatures[1].label, "&upper(s)")
same(vim.tbl_map(function(scope) return scope.children[1].name end, ask("documentSymbol")), { "parse", "reply" })

-- A half-typed line is offered the fields of a layout that another file defines.
vim.o.virtualedit = "onemore"
vim.fn.append(6, "EMIT   .c=._m.")
vim.api.nvim_win_set_cursor(0, { 7, #line(7) })
local items = ask("completion")
same(vim.tbl_map(function(item) return item.detail end, items), { "id: u16", "kind: u8" })
apply({ items[2].textEdit })
moveTo(7, "._m")
same(#ask("references"), 3)
apply(ask("formatting"))
vim.cmd("write")

if vim.lsp.semantic_tokens then
  local number = vim.fn.search("&upper") -- formatting has moved it
  await("colours", function()
    local tokens = vim.lsp.semantic_tokens.get_at_pos() or {}
    return tokens[1] and tokens[1].type == "function" and line(number):sub(tokens[1].start_col + 1, tokens[1].end_col) == "&upper"
  end)
end

-- An unsaved change to the definition breaks the file that calls it.
vim.fn.search("&head")
vim.lsp.buf.definition()
await("the jump", function() return vim.fn.expand("%:t") == "defs.txcl" end)
vim.fn.setline(1, (line(1):gsub("head", "header")))
await("the broken call", function() -- the half-typed line's mistake may still be shown
  local first = vim.diagnostic.get(shop)[1]
  return first and first.message:find("unknown function &head")
end)

vim.cmd("qall!")
