-- Edits a pipeline in Neovim, set up by clinker.lua. Run by .ci/editors, which builds the two parsers.

local editors = vim.fs.abspath("grammar/editors")
dofile(editors .. "/neovim/clinker.lua")

local PIPELINE = [[
pipeline: { name: orders }
nodes:
  - type: source
    name: orders
    config: { type: csv, path: in.csv, schema: [{ name: customer, type: string }] }
  - type: transform
    name: step
    input: orders
    config:
      cxl: |
        emit label = "é😀" + custmer
  - type: output
    name: out
    input: step
    config: { type: csv, path: out.csv }]]

---@param what string
---@param condition fun(): boolean
local function wait(what, condition)
  assert(vim.wait(120000, condition, 10), "waited in vain for " .. what)
end

---@param codes string[]
local function wait_for_codes(codes)
  wait(vim.inspect(codes), function()
    return vim.deep_equal(
      codes,
      vim
        .iter(vim.diagnostic.get(0))
        :map(function(found)
          return found.code
        end)
        :totable()
    )
  end)
end

---@param number integer
---@return string
local function line(number)
  return vim.api.nvim_buf_get_lines(0, number - 1, number, true)[1]
end

local folder = vim.fn.tempname()
vim.fn.mkdir(folder .. "/.git", "p")
vim.fn.writefile(vim.split(PIPELINE, "\n"), folder .. "/pipeline.yaml")
vim.cmd.edit(folder .. "/pipeline.yaml")
wait_for_codes({ "E203", "E376" })
local client = vim.lsp.get_clients({ name = "clinker" })[1]

-- A diagnostic is on its word, and a quick fix mends it.
local unknown = vim.diagnostic.get(0)[1]
assert(line(11):sub(unknown.col + 1, unknown.end_col) == "custmer")
vim.api.nvim_win_set_cursor(0, { 12, 11 })
vim.lsp.buf.code_action({ apply = true })
wait_for_codes({ "E203" })
assert(line(12) == "  - type: sink")

-- Neovim sends what is typed as small edits.
vim.api.nvim_win_set_cursor(0, { 11, unknown.col })
vim.cmd("normal! cwcustomer. ")
wait_for_codes({ "E202" })
local position = vim.lsp.util.make_position_params(0, client.offset_encoding)
local completions = assert(client:request_sync("textDocument/completion", position, 120000)).result
assert(vim.iter(completions):any(function(item)
  return item.label == "upper"
end))
vim.cmd("normal! clupper()")
wait_for_codes({})

vim.api.nvim_win_set_cursor(0, { 14, 12 })
vim.lsp.buf.rename("labelled")
wait("the rename", function()
  return line(7) == "    name: labelled" and line(14) == "    input: labelled"
end)

-- The CXL inside the YAML is parsed and highlighted as CXL.
---@param path string
---@return string
local function read(path)
  return table.concat(vim.fn.readfile(editors .. "/tree-sitter/" .. path), "\n")
end
for _, language in ipairs({ "cxl", "yaml" }) do
  assert(vim.treesitter.language.add(language, { path = vim.env.TREE_SITTER_LIBDIR .. "/" .. language .. ".so" }))
end
vim.treesitter.query.set("yaml", "injections", read("yaml/injections.scm"))
vim.treesitter.query.set("cxl", "highlights", read("queries/highlights.scm"))
vim.treesitter.start(0, "yaml")
local parser = assert(vim.treesitter.get_parser(0, "yaml"))
parser:parse(true)
assert(not parser:children().cxl:trees()[1]:root():has_error())
local capture = vim.treesitter.get_captures_at_pos(0, 10, 9)[1]
assert(capture.lang == "cxl" and vim.startswith(capture.capture, "keyword"))

-- An empty file is offered a pipeline, whose schema is then filled from its source's file.
---@param method string
---@param more? table
---@return any
local function ask(method, more)
  local params = vim.tbl_extend("force", vim.lsp.util.make_position_params(0, client.offset_encoding), more or {})
  ---@diagnostic disable-next-line: param-type-mismatch
  return assert(client:request_sync("textDocument/" .. method, params, 120000)).result
end

---@param name string
local function open(name)
  vim.cmd.edit(folder .. "/" .. name)
  wait("the server to take " .. name, function()
    return vim.lsp.buf_is_attached(0, client.id)
  end)
end

---@param text string
---@return integer
local function go_to(text)
  vim.api.nvim_win_set_cursor(0, { 1, 0 })
  return vim.fn.search("\\V" .. text)
end

---@param text string
local function wait_for_text(text)
  wait(text, function()
    return vim.fn.search("\\V" .. text, "nw") > 0
  end)
end

vim.fn.writefile({ "id,Ship Town", "7,Leeds", "8,York" }, folder .. "/input.csv")
open("fresh.yaml")
vim.snippet.expand(ask("completion")[1].textEdit.newText)
vim.snippet.stop()
vim.api.nvim_feedkeys(vim.keycode("<Esc>"), "nx", false)
assert(go_to("name: id") > 0)
vim.lsp.buf.code_action({ apply = true })
wait_for_text("{ name: ship_town, type: string, source_name: Ship Town }")
vim.cmd.write()

-- Hover and hints show values, which follow the unsaved text.
vim.fn.setline(go_to("emit checked"), "        emit next = id + 1")
go_to("id + 1")
wait("samples", function()
  return ask("hover").contents.value:find("7\n8") ~= nil
end)
vim.lsp.inlay_hint.enable(true, { bufnr = 0 })
wait("a hint", function()
  return vim.iter(vim.lsp.inlay_hint.get({ bufnr = 0 })):any(function(hint)
    return hint.inlay_hint.label == "→ 8"
  end)
end)

---Runs the last lens of the file, and gives what the window that opens shows.
---@return string
local function run_lens()
  local lenses = ask("codeLens")
  client:exec_cmd(lenses[#lenses].command, { bufnr = 0 })
  wait("a window", function()
    return #vim.api.nvim_list_wins() == 2
  end)
  local window = vim.fn.win_getid(2)
  local shown = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(window), 0, -1, true)
  vim.cmd.only()
  return table.concat(shown, "\n")
end
assert(run_lens():find('7  "Leeds"       8', 1, true))

-- A test file is checked and run, and follows the rename of a source's column.
local pipeline = vim.api.nvim_get_current_buf()
vim.fn.writefile(
  { "tests:", "  - name: counts on", "    given: { input: [{ id: 1 }] }", "    expect: { output: [{ nxt: 2 }] }" },
  folder .. "/fresh.test.yaml"
)
open("fresh.test.yaml")
local tests = vim.api.nvim_get_current_buf()
wait_for_codes({ "E862" })
go_to("nxt")
vim.lsp.buf.code_action({ apply = true })
wait_for_codes({})
assert(run_lens():find("counts on\n1 passed, 0 failed", 1, true))
vim.api.nvim_set_current_buf(pipeline)
go_to("id + 1")
vim.lsp.buf.rename("number")
wait_for_text("{ name: number, source_name: id, type: int }")
assert(vim.fn.getbufoneline(tests, 3) == "    given: { input: [{ number: 1 }] }")

-- All certain fixes are one action.
vim.fn.setline(go_to("type: sink"), "  - type: output")
wait_for_codes({ "E376" })
vim.lsp.buf.code_action({ apply = true, context = { only = { "source.fixAll" }, diagnostics = {} } })
wait_for_codes({})

-- A module that nothing uses is checked alone.
vim.fn.writefile({ "fn double(n) = m * 2" }, folder .. "/sums.cxl")
open("sums.cxl")
wait_for_codes({ "E203" })

client:stop()
wait("the server to end", function()
  return vim.lsp.get_client_by_id(client.id) == nil
end)
