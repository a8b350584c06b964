-- Has Orthanc send the CT of each study to spinecad. docs/orthanc.md says how to set it up.

local MODALITY = 'spinecad'  -- its name in "DicomModalities"

-- A result changes its study, which then becomes stable again. This keeps the CT from going a second time.
local lastSent = {}

function OnStableStudy(studyId)
   local ct, changes = {}, {}
   for _, series in ipairs(ParseJson(RestApiGet('/studies/' .. studyId .. '/series'))) do
      if series.MainDicomTags.Modality == 'CT' then
         table.insert(ct, series.ID)
         table.insert(changes, series.ID .. ' ' .. series.LastUpdate)
      end
   end
   table.sort(changes)
   local state = table.concat(changes, ' ')
   if #ct > 0 and lastSent[studyId] ~= state then
      lastSent[studyId] = state
      -- All series go in one transfer, so that the node can choose the best of them.
      RestApiPost('/modalities/' .. MODALITY .. '/store', DumpJson({Resources = ct, Asynchronous = true}, true))
   end
end
